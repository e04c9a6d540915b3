import pg from "pg";
import { groupBy } from "../../core/group-by.ts";
import { nameOfRelation } from "../../postgres/catalog/look-ups.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";
import type { TableDefinition } from "./shape.ts";

/** A condition on pg_trigger: it is not one by which PostgreSQL keeps a key, or TimescaleDB its own tables. */
export const IS_USERS = `coalesce((select contype = 't' from pg_catalog.pg_constraint c where c.oid = tgconstraint), true)
  and (select pronamespace::regnamespace::text from pg_catalog.pg_proc f where f.oid = tgfoid) !~ '^_timescaledb_'`;

/** What a trigger does. A new name leaves that as it was; another function, or new code in the old one, does not. */
export const TRIGGER_PRINT = `encode(sha256(convert_to(concat_ws(' ', tgtype, tgargs, (select prosrc from pg_proc f where f.oid = tgfoid)),
  getdatabaseencoding())), 'hex')`;

/** A query for the table `whole` and its partitions or, if `is_hypertable`, its chunks. */
export const PARTS = `select whole::oid union select relid from pg_catalog.pg_partition_tree(whole)
      union select inhrelid from pg_catalog.pg_inherits where is_hypertable and inhparent = whole`;

/** By OID: what each table's triggers do. */
export async function readTriggerPrints(session: SqlSession, oids: readonly number[]): Promise<Map<number, string[]>> {
  const rows = await session.catalog<{ oid: number; prints: string[] }>(`
    select tgrelid as oid, array_agg(${TRIGGER_PRINT}) as prints
    from pg_trigger where tgrelid = any('{${oids}}') and ${IS_USERS} group by 1`);
  return new Map(rows.map(({ oid, prints }) => [oid, prints]));
}

interface ActiveTrigger {
  oid: number;
  name: string;
  print: string;
}

/** By the OID of each table, partition or chunk: its enabled triggers. */
export async function readActiveTriggers(
  session: SqlSession,
  tables: readonly TableDefinition[],
): Promise<Map<number, ActiveTrigger[]>> {
  const rows = await session.catalog<ActiveTrigger>(`
    select tgrelid as oid, tgname::text as name, ${TRIGGER_PRINT} as print from pg_trigger
    where tgrelid = any('{${tables.flatMap(({ parts }) => parts)}}'::oid[]) and tgenabled in ('O', 'A') and ${IS_USERS}`);
  return groupBy(rows, ({ oid }) => [oid]);
}

/** A trigger that is newer than the damage has never seen these rows, and what it derives would be stale without it. */
export function newTriggersOf(
  { parts }: TableDefinition,
  active: ReadonlyMap<number, ActiveTrigger[]>,
  known: ReadonlySet<string>,
): string[] {
  const newer = parts.flatMap((oid) => active.get(oid) ?? []).filter(({ print }) => !known.has(print));
  return [...new Set(newer.map(({ name }) => name))].sort();
}

/** On a partial copy such a function, called by a trigger, could take a file that was left out for an answer. */
export async function hasFunctionThatCatches(session: SqlSession): Promise<boolean> {
  const found = await session.catalog(`select from pg_proc join pg_language l on l.oid = prolang
    where lanispl and (lanname <> 'plpgsql' or prosrc ~* '(?<!raise\\s+)\\mexception\\M') limit 1`);
  return found.length > 0;
}

/**
 * The triggers and rules that would act on writes to these tables or their partitions, except new triggers and those
 * by which PostgreSQL keeps keys. What they did during the damage is undone with the rest, so they must not act again.
 */
function activeOn(staged: readonly TriggeredTable[]): string {
  const tables = staged.map(
    ({ table, newTriggers }) =>
      `(${pg.escapeLiteral(table.sql)}::regclass, ${table.isHypertable}, array[${newTriggers.map(pg.escapeLiteral).join(", ")}]::name[])`,
  );
  // OFFSET keeps the planner from making it a join, which could read every trigger for each partition.
  return `select distinct every.*, whole, is_hypertable
    from (values ${tables.join(", ")}) patched(whole, is_hypertable, newer), lateral (${PARTS}) parts(part), lateral (
      select oid as id, tgrelid as relation, 'trigger' as kind, tgname as name, tgenabled as mode from pg_catalog.pg_trigger
      where tgrelid = part and tgname <> all(newer) and ${IS_USERS}
      union all select oid, ev_class, 'rule', rulename, ev_enabled from pg_catalog.pg_rewrite where ev_class = part offset 0) every
    where mode in ('O', 'A')`;
}

interface TriggeredTable {
  table: TableDefinition;
  newTriggers: string[];
  /** Then the patch alters its temporary table. */
  isLarge?: boolean;
}

/** What `withoutTriggers` needs declared. */
export const TRIGGER_VARIABLES = "pgrehearse_off text; pgrehearse_on text; pgrehearse_switches text[] := '{}';";

/**
 * PL/pgSQL that switches them off, and that switches them on again as they were. Nobody else sees them off. TimescaleDB
 * enables a disabled trigger on each chunk that it makes, so a hypertable's are dropped and made again.
 */
export function withoutTriggers(staged: readonly TriggeredTable[]): [off: string, on: string] {
  const alter = "format('alter table only %s %s %s %I', relation::regclass";
  const remake = `concat_ws('; ', pg_catalog.pg_get_triggerdef(id),
        case mode when 'A' then format('alter table %s enable always trigger %I', relation::regclass, name) end,
        format('comment on trigger %I on %s is %L', name, relation::regclass, pg_catalog.obj_description(id, 'pg_trigger')))`;
  return [
    `for pgrehearse_off, pgrehearse_on in
    select case when is_hypertable then format('drop trigger %I on %s', name, relation::regclass) else ${alter}, 'disable', kind, name) end,
      case when not is_hypertable then ${alter}, case mode when 'A' then 'enable always' else 'enable' end, kind, name)
        when relation = whole or not bool_or(relation = whole) over (partition by whole, name) then ${remake} else '' end
    from (${activeOn(staged)}) active order by relation = whole, relation, kind, name
  loop
    execute pgrehearse_off;
    pgrehearse_switches := pgrehearse_switches || pgrehearse_on;
  end loop;`,
    `foreach pgrehearse_on in array pgrehearse_switches loop
    execute pgrehearse_on;
  end loop;`,
  ];
}

/** Those that the patch holds back, and those that fire: new ones, and event triggers that see its temporary tables or its ALTER TABLE. */
export async function describeTriggers(
  session: SqlSession,
  staged: readonly TriggeredTable[],
): Promise<Pick<Salvage, "heldBack" | "triggers">> {
  if (staged.length === 0) return { heldBack: [], triggers: [] };
  const heldBack = await session.catalog<{ table: string; name: string }>(`
    select distinct ${nameOfRelation("whole")} as table, name::text
    from (${activeOn(staged)}) active order by 1, 2`);
  const alters = heldBack.length > 0 || staged.some(({ isLarge }) => isLarge);
  const triggers = await session.catalog<{ table: string; name: string }>(`
    select evtname as name, tag as table from pg_event_trigger, unnest('{CREATE TABLE${alters ? ",ALTER TABLE" : ""}}'::text[]) tag
    where evtenabled in ('O', 'A') and evtevent like 'ddl%' and coalesce(tag = any(evttags), true) order by 1, 2`);
  const newer = staged.flatMap(({ table, newTriggers }) => newTriggers.map((name) => ({ table: table.name, name })));
  return { heldBack, triggers: [...newer, ...triggers] };
}
