import pg from "pg";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";
import type { StagedTable } from "./stage.ts";

/**
 * The triggers and rules that would act on writes to these tables or their partitions, except those by which PostgreSQL
 * keeps foreign and unique keys. What they did during the damage is undone with the rest, so they must not act again.
 */
function activeOn(staged: readonly StagedTable[]): string {
  const tables = staged.map(({ table }) => pg.escapeLiteral(table.sql));
  return `select * from (
      select tgrelid as relation, 'trigger' as kind, tgname as name, tgenabled as mode from pg_catalog.pg_trigger
      where not exists (select from pg_catalog.pg_constraint c where c.oid = tgconstraint and contype <> 't')
      union all select ev_class, 'rule', rulename, ev_enabled from pg_catalog.pg_rewrite) every
    where mode in ('O', 'A') and relation in (
      select unnest(array[whole, relid]) from unnest(array[${tables.join(", ")}]::regclass[]) whole
      left join pg_catalog.pg_partition_tree(whole) on true)`;
}

/** PL/pgSQL that switches them off, and that switches them on again as they were. Nobody else sees them off. */
export function withoutTriggers(staged: readonly StagedTable[]): [off: string, on: string] {
  const alter = "format('alter table only %s %s %s %I', relation::regclass";
  return [
    `for pgrehearse_off, pgrehearse_on in
    select ${alter}, 'disable', kind, name),
      ${alter}, case mode when 'A' then 'enable always' else 'enable' end, kind, name)
    from (${activeOn(staged)}) active
  loop
    execute pgrehearse_off;
    pgrehearse_switches := pgrehearse_switches || pgrehearse_on;
  end loop;`,
    `foreach pgrehearse_on in array pgrehearse_switches loop
    execute pgrehearse_on;
  end loop;`,
  ];
}

/** Those that the patch holds back, and the event triggers that see its temporary tables or its ALTER TABLE. */
export async function describeTriggers(
  session: SqlSession,
  staged: readonly StagedTable[],
): Promise<Pick<Salvage, "heldBack" | "triggers">> {
  if (staged.length === 0) return { heldBack: [], triggers: [] };
  const heldBack = await session.catalog<{ table: string; name: string }>(`
    select distinct nspname || '.' || relname as table, name::text from (${activeOn(staged)}) active
    join pg_class c on c.oid = coalesce(pg_partition_root(relation), relation) join pg_namespace n on n.oid = relnamespace order by 1, 2`);
  const triggers = await session.catalog<{ table: string; name: string }>(`
    select evtname as name, tag as table from pg_event_trigger, unnest('{CREATE TABLE${heldBack.length > 0 ? ",ALTER TABLE" : ""}}'::text[]) tag
    where evtenabled in ('O', 'A') and evtevent like 'ddl%' and coalesce(tag = any(evttags), true) order by 1, 2`);
  return { heldBack, triggers };
}
