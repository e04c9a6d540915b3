import { codeOf } from "../../../core/errors.ts";
import { nameOfRelation } from "../../../postgres/catalog/look-ups.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { isFaithful } from "./expression.ts";
import { type Opening, readVocabulary, TablePolicies } from "./policies.ts";

/** A table of which row security may have hidden rows from pg_dump. */
export interface DoubtfulTable {
  name: string;
  isEmpty: boolean;
}

interface ProtectedTable extends DoubtfulTable {
  oid: number;
  sql: string;
  isForced: boolean;
  /** Null if the dump names none, as with --no-owner, so that it belongs to whoever loaded it. */
  owner: number | null;
  /** Its policies in production, and which of its rows are the dump's, are unknown. */
  isOfExtension: boolean;
  /** A partition whose rows may have been dumped from its siblings, since the copy hashes or sorts otherwise. */
  mayBeRerouted: boolean;
}

/** The search takes a query for each order of them. */
const MOST_KEYED_OPENINGS = 5;

/** Of an extension's tables, pg_dump reads only those in `extconfig`. Those that prove most come first, then the small. */
const PROTECTED_TABLES = `
  select c.oid, ${nameOfRelation("c.oid")} as name, c.oid::regclass::text as sql, bytes = 0 as "isEmpty",
    relforcerowsecurity as "isForced", d.objid is not null as "isOfExtension",
    nullif(relowner, (select oid from pg_roles where rolname = current_user)) as owner,
    relispartition and exists (select from pg_partitioned_table
      where (partstrat = 'h' or partstrat = 'r' and 0 <> any(partcollation))
        and partrelid = any(array(select pg_partition_ancestors(c.oid)::oid))) as "mayBeRerouted"
  from pg_class c left join pg_depend d on classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e',
    lateral (select pg_relation_size(c.oid) as bytes) size
  where relrowsecurity and relkind = 'r' and (d.objid is null or c.oid in (select unnest(extconfig) from pg_extension))
  order by relforcerowsecurity desc, bytes, name`;

/**
 * A filtered dump holds only rows that one session saw through the policies. If no session could have seen a table's rows,
 * pg_dump's role bypassed them: as a superuser, with BYPASSRLS, or as the owner unless they are forced on the owner too.
 */
export async function findDoubtfulTables(session: SqlSession): Promise<DoubtfulTable[]> {
  const tables = await session.wholeCatalog<ProtectedTable>(PROTECTED_TABLES);
  if (tables.length === 0) return [];
  const vocabulary = await readVocabulary(session);
  const bypassedOwners = new Set<number | null>();
  const isBypassed = ({ owner, isForced }: ProtectedTable): boolean => !isForced && bypassedOwners.has(owner);
  const doubtful: ProtectedTable[] = [];
  await session.client.query("savepoint proof");
  for (const table of tables) {
    if (isBypassed(table)) continue;
    const finding = table.isOfExtension
      ? "doubtful"
      : await examine(session, table, await TablePolicies.read(session, table.oid, vocabulary));
    // This gives back its locks, for which a server has little room.
    await session.client.query("rollback to proof");
    if (finding === "bypassed" && table.isForced) return [];
    if (finding === "bypassed" && table.owner !== null) bypassedOwners.add(table.owner);
    if (finding === "doubtful") doubtful.push(table);
  }
  return doubtful.filter((table) => !isBypassed(table)).map(({ name, isEmpty }) => ({ name, isEmpty }));
}

/** `whole` says nothing of other tables, since a policy may have shown the session all of this one. */
async function examine(
  session: SqlSession,
  table: ProtectedTable,
  policies: TablePolicies,
): Promise<"bypassed" | "whole" | "doubtful"> {
  if (policies.showEveryoneEverything()) return "whole";
  if (table.isEmpty || table.mayBeRerouted || !isFaithful(table.sql)) return "doubtful";
  const openings = policies.openings();
  const partial = openings.filter(({ isAllOrNothing }) => !isAllOrNothing);
  try {
    if (await couldShowAll(session, table.sql, partial)) return "doubtful";
  } catch (error) {
    // A cast fails on some row, which the policy's other conditions may have kept from it.
    if (codeOf(error)?.startsWith("22")) return "doubtful";
    throw error;
  }
  return partial.length === openings.length ? "bypassed" : "whole";
}

/** Takes a row that is not yet shown, and tries each unused opening with that row's keys, until none is left out. */
async function couldShowAll(session: SqlSession, table: string, openings: Opening[]): Promise<boolean> {
  const allOf = (conditions: string[]): string => ["true", ...conditions.map((each) => `(${each})`)].join(" and ");
  const search = async (shown: string[], unused: Opening[]): Promise<boolean> => {
    const admits = unused.map(({ conditions, keys }) =>
      allOf([...conditions, ...keys.map((key) => `(${key}) is not null`)]),
    );
    const [row] = await session.catalog<{ place: string; admitted: (boolean | null)[] }>(`
      select ctid::text as place, array[${admits}]::bool[] as admitted from only ${table}
      where (${["false", ...shown].join(" or ")}) is not true limit 1`);
    if (!row) return true;
    for (const opening of unused.filter((_, at) => row.admitted[at])) {
      const sameKeys = opening.keys.map(
        (key) => `(${key}) = (select ${key} from only ${table} where ctid = '${row.place}')`,
      );
      const others = unused.filter((each) => each !== opening);
      if (await search([...shown, allOf([...opening.conditions, ...sameKeys])], others)) return true;
    }
    return false;
  };
  const keyed = openings.filter(({ keys }) => keys.length > 0);
  const unkeyed = openings.filter(({ keys }) => keys.length === 0).map(({ conditions }) => allOf(conditions));
  return keyed.length > MOST_KEYED_OPENINGS || unkeyed.includes("true") || search(unkeyed, keyed);
}
