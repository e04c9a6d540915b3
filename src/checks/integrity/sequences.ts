import pg from "pg";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { GreatestValue } from "./cross-check/job.ts";
import { type IntegrityProbe, type ProbeMethod, type ProbePlan, unionOf } from "./probe.ts";

/** A used value further ahead than this many calls is taken for one set apart on purpose, and is only reported. */
const NEAR_CALLS = 1_000_000;

/** A sequence's only row ends its page, but for padding and a magic number. */
const STATE = { fromEnd: 32, bytes: 17, isCalledAt: 16 };

interface SequenceColumn {
  oid: number;
  sequence: string;
  column: string;
  step: string;
  min: string;
  max: string;
  cycles: boolean;
  isKey: boolean;
  /** The column's number, if it is an integer. */
  integerColumn: number | null;
  /** `last_value`, `log_cnt` and `is_called`, as the sequence's file has them since the checkpoint. */
  state: Buffer | null;
}

/** A table that holds rows itself, or has partitions or heirs that do. */
interface FamilyTable {
  oid: number;
  /** What to write after FROM to get its own rows. A needless ONLY would hide those of a compressed TimescaleDB chunk. */
  own: string;
  holdsRows: boolean;
  pages: number;
  parents: number[];
  /** Of a partition, its columns' numbers by their quoted names. Another kind of heir may keep its rows elsewhere. */
  columns: Record<string, number> | null;
}

/**
 * Columns that take a sequence's values unchanged: by default, as an identity, or as its owner with no default.
 * A default is read without opening its table, which works only if it names no column, as a generated one does.
 */
const FEEDS = `
  with feeds as (
    select d.refobjid as sequence, ad.adrelid as relation, ad.adnum as number
    from pg_depend d join pg_attrdef ad on d.classid = 'pg_attrdef'::regclass and ad.oid = d.objid
    where d.refclassid = 'pg_class'::regclass and d.refobjsubid = 0
      and case when ad.adbin::text not like '%{VAR %' then pg_get_expr(ad.adbin, 0) end
        ~ '^\\(?nextval\\(''.*''::regclass\\)(\\)::\\w+)?$'
    union
    select d.objid, d.refobjid, d.refobjsubid from pg_depend d
    where d.classid = 'pg_class'::regclass and d.refclassid = 'pg_class'::regclass and d.refobjsubid > 0
      and d.deptype in ('a', 'i') and not exists (select from pg_attrdef where (adrelid, adnum) = (refobjid, refobjsubid)))
  select c.oid, s.seqrelid::regclass::text as sequence, quote_ident(a.attname) as column,
    s.seqincrement as step, s.seqmin as min, s.seqmax as max, s.seqcycle as cycles,
    case when t.oid = any('{int2,int4,int8}'::regtype[]) then a.attnum end as "integerColumn",
    pg_read_binary_file(pg_relation_filepath(s.seqrelid), (select current_setting('block_size')::int - ${STATE.fromEnd}),
      ${STATE.bytes}, true) as state,
    (select coalesce(bool_or(a.attnum = any(indkey)), true) from pg_index where indrelid = c.oid and indisunique) as "isKey"
  from feeds join pg_sequence s on s.seqrelid = sequence join pg_class c on c.oid = relation
    join pg_attribute a on (a.attrelid, a.attnum) = (relation, number) join pg_type t on t.oid = a.atttypid
  where c.relkind in ('r', 'p') and c.relpersistence <> 't'
    and coalesce(nullif(t.typbasetype, 0), t.oid) = any('{int2,int4,int8,numeric}'::regtype[])
    and not exists (select from pg_inherits join feeds parent on parent.relation = inhparent
      where inhrelid = c.oid and parent.sequence = s.seqrelid)
  order by c.oid`;

const TABLES = `
  select oid, concat(case when relhassubclass then 'only ' end, oid::regclass) as own,
    relkind = 'r' as "holdsRows", greatest(relpages, 0) as pages,
    array(select inhparent from pg_inherits where inhrelid = c.oid) as parents,
    case when relispartition then (select json_object_agg(quote_ident(attname), attnum) from pg_attribute
      where attrelid = c.oid and atttypid = any('{int2,int4,int8}'::regtype[])) end as columns
  from pg_class c where relkind in ('r', 'p', 'f') and relpersistence <> 't'`;

/** Each probe locks a table, its indexes and a sequence, and the lock table is small. */
const screen: ProbeMethod = {
  batchSize: 25,
  query: (batch) => `select unnest(array_positions(array[${batch.map(({ argument }) => argument)}], true)) - 1 as n`,
};
const compare: ProbeMethod = { batchSize: 1, query: unionOf };

export async function planSequences(session: SqlSession): Promise<ProbePlan> {
  const feeds = await session.wholeCatalog<SequenceColumn>(FEEDS);
  const partsOf = indexParts(feeds.length > 0 ? await session.wholeCatalog<FamilyTable>(TABLES) : []);
  // A query on the parent would lock all its partitions at once.
  const probes = feeds.flatMap((feed) =>
    partsOf(feed.oid).map(({ oid: reads, own, pages, columns }, place): IntegrityProbe => {
      const cost = feed.isKey ? 1 : pages;
      const [aspect, oid, examines] = ["sequences", feed.oid, place === 0 ? 1 : 0] as const;
      const closerLook = (): IntegrityProbe => {
        return { aspect, oid, reads, cost, examines, method: compare, argument: collision(feed, own) };
      };
      const column = reads === oid ? feed.integerColumn : columns?.[feed.column];
      const isSettledBy = (greatest: GreatestValue[]): boolean =>
        greatest.some((each) => each.column === column && isAheadOf(feed, each.value));
      return {
        aspect,
        oid,
        reads,
        cost,
        examines,
        method: screen,
        argument: isBehind(feed, own),
        closerLook,
        isSettledBy,
      };
    }),
  );
  return { probes, remarks: [] };
}

/** Spares the server a query for each sequence. False if that is in doubt. */
function isAheadOf({ state, step }: SequenceColumn, greatest: number): boolean {
  if (state?.length !== STATE.bytes || step.startsWith("-")) return false;
  return greatest < Number(state.readBigInt64LE() + (state[STATE.isCalledAt] ? 1n : 0n));
}

/** Returns a look-up of the tables that store a table's rows: itself and its descendants. */
function indexParts(tables: FamilyTable[]): (oid: number) => FamilyTable[] {
  const byOid = new Map(tables.map((table) => [table.oid, table]));
  const children = new Map(tables.map(({ oid }): [number, number[]] => [oid, []]));
  for (const { oid, parents } of tables) for (const parent of parents) children.get(parent)?.push(oid);
  return (oid) => {
    const family = new Set([oid]);
    for (const member of family) for (const child of children.get(member) ?? []) family.add(child);
    return [...family].flatMap((member) => byOid.get(member) ?? []).filter(({ holdsRows }) => holdsRows);
  };
}

/**
 * Much cheaper to plan than `collision`, and than max(), which is planned twice. The sequence is read as a table,
 * since pg_sequence_last_value() keeps its lock even after a rollback to a savepoint.
 */
function isBehind({ sequence, column, step }: SequenceColumn, table: string): string {
  const [furthestFirst, reaches, onward] = step.startsWith("-") ? ["asc", "<=", "-"] : ["desc", ">=", "+"];
  const furthest = `select t.${column} from ${table} t where t.${column} is not null order by 1 ${furthestFirst} limit 1`;
  return `(select (${furthest}) ${reaches} last_value::numeric ${onward} is_called::int from ${sequence})`;
}

/** The first value that the sequence has yet to hand out and that a row already holds. */
function collision({ sequence, column, step, min, max, cycles, isKey }: SequenceColumn, table: string): string {
  const [first, ahead, end] = step.startsWith("-") ? ["max", "<=", `>= ${min}`] : ["min", ">=", `<= ${max}`];
  // A cycling sequence is meant to meet old values, which are gone by the time it reaches them.
  const harmless = isKey ? `(used - next::numeric) / ${step} > ${cycles ? 0 : NEAR_CALLS}` : "true";
  const sentence = `format('%s gives %s next, and %s already holds a value that is still to come', ${pg.escapeLiteral(sequence)}, next,
    ${pg.escapeLiteral(column)})`;
  return `select ${sentence} as problem, case when ${harmless} then 'sequences-behind' end as remark
    from (select next, (select ${first}(t.${column}) from ${table} t where t.${column} ${ahead} s.next
        and t.${column} ${end} and (t.${column}::numeric - s.next) % ${step} = 0) as used
      from (select least(greatest(last_value::numeric + is_called::int * ${step}, -(2::numeric ^ 63)),
        2::numeric ^ 63 - 1)::int8 as next from ${sequence}) s offset 0) u
    where used is not null`;
}
