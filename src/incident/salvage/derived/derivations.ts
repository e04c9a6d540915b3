import pg from "pg";
import { FIRST_USER_OID } from "../../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { ColumnDefinition } from "../shape.ts";
import type { StagedTable } from "../stage.ts";
import { EVERY_ACTION, effectsOfCode, type WriteAction } from "./code.ts";
import { readTriggerCode, schemasNear } from "./trigger-code.ts";

/** A trigger or rule on one damaged table that may keep values in another, or in other rows of its own. */
export interface Derivation {
  /** Such as `the trigger seats on public.booking`. */
  label: string;
  source: StagedTable;
  target: StagedTable;
  /** The columns that it may read in the source, and write in the target. */
  reads: ColumnDefinition[];
  writes: ColumnDefinition[];
  /** What it may do to the target. */
  actions: Set<WriteAction>;
}

/**
 * The WAL does not say which writes a trigger made, so this reads the code of the triggers and of what they call. Where
 * that cannot be read, builds its statements as it runs or writes through a view, it may keep any column of any damaged table.
 */
export async function findDerivations(session: SqlSession, all: readonly StagedTable[]): Promise<Derivation[]> {
  const derivations: Derivation[] = [];
  const byName = indexByName(all);
  for (const source of all) {
    for (const { label, heading, code, isOpaque } of await readTriggerCode(session, source.table)) {
      const { names, writes, dynamicActions, usesWholeRow } = effectsOfCode(heading, code);
      const views = await session.query(
        `select from pg_catalog.pg_class where relkind = 'v' and oid >= ${FIRST_USER_OID} and relname = any($1)`,
        [writes.map(({ bare }) => bare)],
      );
      const anywhere = isOpaque || views.rows.length > 0 ? EVERY_ACTION : dynamicActions;
      const named = (fields: ColumnDefinition[]): ColumnDefinition[] => {
        const found = fields.filter(({ name }) => names.has(name));
        return anywhere.length > 0 || found.length === 0 ? fields : found;
      };
      const reads = usesWholeRow ? source.fields : named(source.fields);
      const written = new Map((anywhere.length > 0 ? all : []).map((target) => [target, new Set(anywhere)]));
      const schemas = schemasNear(session, source.table, names);
      for (const { table, bare, actions } of writes) {
        // Where each tenant has a table of this name, the trigger's own tenant's is meant.
        const isLocal = table === bare && byName.has(`${source.table.schema}.${bare}`);
        const spellings = isLocal ? schemas.map((schema) => `${schema}.${bare}`) : [table];
        for (const target of spellings.flatMap((name) => [...(byName.get(name) ?? [])]))
          written.set(target, new Set([...(written.get(target) ?? []), ...actions]));
      }
      for (const [target, actions] of written) {
        const kept = named(target.fields.filter((field) => !target.key.includes(field)));
        derivations.push({ label, source, target, reads, writes: kept, actions });
      }
    }
  }
  return derivations;
}

/** By every name that code may call them, with a schema or without. */
function indexByName(all: readonly StagedTable[]): Map<string, Set<StagedTable>> {
  const byName = new Map<string, Set<StagedTable>>();
  for (const staged of all)
    for (const name of staged.names.flatMap((each) => [each, each.slice(each.indexOf(".") + 1)]))
      byName.set(name, (byName.get(name) ?? new Set()).add(staged));
  return byName;
}

/** PL/pgSQL for the patch's end. What it skips then is in no list, so it can only say where to look. */
export function warnOfSkippedRows(derivations: readonly Derivation[], staged: readonly StagedTable[]): string[] {
  const patched = new Set(staged);
  return derivations.flatMap(({ label, source, target, actions }) => {
    const sides = [...new Set([source, target])].filter((each) => patched.has(each));
    if (sides.length === 0 || onlyAppends(actions)) return [];
    const skipped = sides.map(({ rows }) => `exists (select from ${rows} where conflict is not null)`);
    const text = `Rows were skipped, so check the values of ${target.table.name} that ${label} keeps.`;
    return `  if ${skipped.join(" or ")} then\n    raise warning '%', ${pg.escapeLiteral(text)};\n  end if;`;
  });
}

/** It keeps a log, such as an audit trail or an outbox, and no value that must agree with its table. */
export function onlyAppends(actions: ReadonlySet<WriteAction>): boolean {
  return actions.size === 1 && actions.has("insert");
}
