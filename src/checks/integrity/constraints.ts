import pg from "pg";
import { ofColumn, ofColumns } from "../../postgres/catalog/look-ups.ts";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { FROM_THE_HEAP } from "../queries/fragments.ts";
import { type IntegrityProbe, type ProbeMethod, type ProbePlan, unionOf } from "./probe.ts";
import { LOCKED, NO_STAND_IN } from "./stand-ins.ts";

/** Neither indexes nor the constraints themselves may answer for the rows. */
const prove: ProbeMethod = {
  settings: `${FROM_THE_HEAP}; set local constraint_exclusion = off; set local enable_nestloop = off; reset search_path`,
  batchSize: 10,
  query: unionOf,
};

/** Even printing a locked table's constraints would wait for its lock. */
const USER_TABLE = `c.oid >= ${FIRST_USER_OID} and c.relpersistence <> 't' and (c.relkind <> 'm' or c.relispopulated)
  and c.oid <> all(${LOCKED}) and ${NO_STAND_IN}`;
const SCANNED = `c.oid, greatest(c.relpages, 1) as pages,
  concat(case when c.relkind <> 'p' then 'only ' end, c.oid::regclass) as table`;
const collate = (oid: string): string => `' collate ' || nullif(${oid}, 0)::regcollation`;
const present = (values: string[]): string[] => values.map((value) => `${value} is not null`);

interface ScannedTable {
  oid: number;
  pages: number;
  table: string;
}

/** Queries that re-prove each unique, foreign-key, check and not-null constraint from the rows. */
export async function planConstraints(session: SqlSession): Promise<ProbePlan> {
  const remarks = await session.catalog<ProbePlan["remarks"][number]>(`
    select case when convalidated then 'unchecked-constraints' else 'unvalidated-constraints' end as remark,
      format('%I on %s', conname, conrelid::regclass) as name from pg_constraint k
    where conrelid <> 0 and conparentid = 0 and (not convalidated or to_jsonb(k) @> '{"conperiod": true}')
    union all
    select 'locked-relations', oid::regclass::text from pg_class where oid = any(${LOCKED}) and relkind in ('r', 'm', 'p')`);
  const probes = [...(await uniques(session)), ...(await foreignKeys(session)), ...(await rowRules(session))];
  return { probes, remarks };
}

async function uniques(session: SqlSession): Promise<IntegrityProbe[]> {
  const found = await session.wholeCatalog<
    ScannedTable & { name: string; keys: string[]; only: string; nulls: boolean }
  >(`
    select ${SCANNED}, i.indexrelid::regclass::text as name, coalesce(pg_get_expr(i.indpred, c.oid), 'true') as only,
      to_jsonb(i) @> '{"indnullsnotdistinct": true}' as nulls,
      (select array_agg(concat('(', pg_get_indexdef(i.indexrelid, k, false), ')', ${collate("i.indcollation[k - 1]")}))
        from generate_series(1, i.indnkeyatts) k) as keys
    from pg_index i join pg_class c on c.oid = i.indrelid
    where i.indisunique and i.indisvalid and c.relkind in ('r', 'm') and ${USER_TABLE}`);
  return found.map(({ name, keys, only, nulls, ...scanned }) => {
    const counted = nulls ? "true" : present(keys).join(" and ");
    const rows = `(select from ${scanned.table} where ${only} and ${counted} group by ${keys} having pg_catalog.count(*) > 1) d`;
    return probeFor(scanned, rows, [[`duplicated keys despite ${name}`, "true"]]);
  });
}

async function foreignKeys(session: SqlSession): Promise<IntegrityProbe[]> {
  type Row = ScannedTable & { name: string; parent: string; columns: string[]; matches: string; full: boolean };
  const operator =
    "(select format('operator(%s.%s)', oprnamespace::regnamespace, oprname) from pg_operator where oid = equals)";
  const ownColumn = ofColumn("attname", "k.conrelid", "own");
  const match = `format('p.%I %s r.%I%s', attname, ${operator}, ${ownColumn}, ${collate("attcollation")})`;
  const found = await session.wholeCatalog<Row>(`
    select ${SCANNED}, k.conname as name, k.confmatchtype = 'f' as full,
      (select concat(case when relkind <> 'p' then 'only ' end, oid::regclass) from pg_class where oid = k.confrelid) as parent,
      ${ofColumns("format('r.%I', attname)", "k.conrelid", "k.conkey")} as columns,
      (select string_agg(${ofColumn(match, "k.confrelid", "other")}, ' and ')
        from unnest(k.conkey, k.confkey, k.conpfeqop) pair(own, other, equals)) as matches
    from pg_constraint k join pg_class c on c.oid = k.conrelid
    where k.contype = 'f' and k.convalidated and k.conparentid = 0 and not to_jsonb(k) @> '{"conperiod": true}'
      and ${USER_TABLE}`);
  return found.map(({ name, parent, columns, matches, full, ...scanned }) => {
    const bound = present(columns).join(full ? " or " : " and ");
    const rows = `${scanned.table} r where (${bound}) and not exists (select from ${parent} p where ${matches})`;
    return probeFor(scanned, rows, [[`rows that break the foreign key ${name}`, "true"]]);
  });
}

/** A table's check and not-null constraints share one scan. The planner would answer IS NULL from the constraint. */
async function rowRules(session: SqlSession): Promise<IntegrityProbe[]> {
  const found = await session.wholeCatalog<ScannedTable & { rules: [string, string][] }>(`
    select ${SCANNED}, json_agg(json_build_array(what, broken)) as rules from pg_class c join (
      select conrelid, 'rows that break the check ' || conname, format('not (%s)', pg_get_expr(conbin, conrelid))
      from pg_constraint where contype = 'c' and convalidated and conrelid <> 0 and conrelid <> all(${LOCKED})
      union all
      select attrelid, 'NULLs in the NOT NULL column ' || attname, format('pg_catalog.num_nulls(%I) > 0', attname)
      from pg_attribute where attnotnull and attnum > 0 and not attisdropped and not exists (
        select from pg_constraint where conrelid = attrelid and contype = 'n' and not convalidated and conkey[1] = attnum)
    ) rules(relation, what, broken) on relation = c.oid
    where c.relkind = 'r' and ${USER_TABLE} group by c.oid, c.relpages, c.relkind`);
  return found.map(({ rules, ...scanned }) => probeFor(scanned, scanned.table, rules));
}

/** Each rule is what to call the offending rows, and the condition that picks them. */
function probeFor({ oid, pages }: ScannedTable, rows: string, rules: [string, string][]): IntegrityProbe {
  const counts = rules.map(([, broken]) => `pg_catalog.count(*) filter (where ${broken})`);
  const argument = `select pg_catalog.concat(what, ': ', offenders) as problem
    from rows from (pg_catalog.unnest(array[${rules.map(([what]) => pg.escapeLiteral(what))}]),
      pg_catalog.unnest((select array[${counts}] from ${rows}))) found(what, offenders) where offenders > 0`;
  return { aspect: "constraints", oid, cost: pages, examines: rules.length, method: prove, argument };
}
