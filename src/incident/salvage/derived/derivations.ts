import pg from "pg";
import { groupBy } from "../../../core/group-by.ts";
import { FIRST_USER_OID } from "../../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { ColumnDefinition } from "../shape.ts";
import type { StagedTable } from "../stage.ts";
import {
  columnsOfOwnRow,
  EVERY_ACTION,
  effectsOfCode,
  namesInCode,
  reachesOtherRows,
  type WriteAction,
} from "./code.ts";
import { schemasNear, TriggerReader } from "./trigger-code.ts";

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
  /** Its code names the target. Otherwise it only could not be shown to leave that alone. */
  isNamed: boolean;
  /** It may read or write other rows of its own table than the one that fired it. */
  usesOtherRows: boolean;
  /** It has no way to any row of its own table but NEW and OLD. */
  seesOneRow: boolean;
}

/** The same, where the WAL shows no damage to the table that it writes. */
export interface UnstagedDerivation extends Pick<Derivation, "label" | "source"> {
  target: UserRelation;
}

export interface Derivations {
  derivations: Derivation[];
  unstaged: UnstagedDerivation[];
}

interface UserRelation {
  oid: number;
  /** schema.name */
  name: string;
  bare: string;
  isView: boolean;
  /** It is unlogged or foreign, or a view, so the WAL does not show who wrote it. */
  isUnseen: boolean;
}

/**
 * The WAL does not say which writes a trigger made, so this reads the code of the triggers and of what they call. Where
 * that cannot be read, builds its statements as it runs or writes through a view, it may keep any column of any damaged table.
 */
export async function findDerivations(session: SqlSession, all: readonly StagedTable[]): Promise<Derivations> {
  const found: Derivations = { derivations: [], unstaged: [] };
  const staged = groupBy(all, ({ names }) => names);
  const relations = groupBy(await readUserRelations(session), ({ name, bare }) => [name, bare]);
  const byName = groupBy(all, ({ names }) => names.flatMap((name) => [name, name.slice(name.indexOf(".") + 1)]));
  const triggers = await new TriggerReader(session).read(all.map(({ table }) => table));
  for (const source of all) {
    for (const { label, heading, code, isOpaque } of triggers.get(source.table.oid) ?? []) {
      const { names, writes, dynamicActions, usesWholeRow, setsNew } = effectsOfCode(heading, code);
      const ownNames = source.names.map((name) => name.slice(name.indexOf(".") + 1));
      const usesOtherRows = reachesOtherRows(code, ownNames, source.table.key);
      // To fill in NEW from other rows is to keep a value in its own table.
      if (setsNew && usesOtherRows)
        writes.push({ actions: ["update"], table: source.table.name, bare: source.table.name });
      const schemas = schemasNear(session, source.table, names);
      // Where each tenant has a table of this name, the trigger's own tenant's is meant.
      const meant = <Table>(index: ReadonlyMap<string, Table[]>, table: string, bare: string): Table[] => {
        const isLocal = table === bare && relations.has(`${source.table.schema}.${bare}`);
        const spellings = isLocal ? schemas.map((schema) => `${schema}.${bare}`) : [table];
        return spellings.flatMap((name) => index.get(name) ?? []);
      };
      const writesView = writes.some(({ table, bare }) => meant(relations, table, bare).some(({ isView }) => isView));
      const anywhere = isOpaque || writesView ? EVERY_ACTION : dynamicActions;
      const named = (fields: ColumnDefinition[], among = names): ColumnDefinition[] => {
        const mentioned = fields.filter(({ name }) => among.has(name));
        return anywhere.length > 0 || mentioned.length === 0 ? fields : mentioned;
      };
      // Where it has no other way to its own table's rows, a bare `id` in it is another table's.
      const leadsBack = (name: string): boolean =>
        ownNames.includes(name) || (relations.get(name) ?? []).some(({ isView }) => isView);
      const seesOneRow =
        anywhere.length === 0 && !heading.includes(" REFERENCING ") && ![...namesInCode(code)].some(leadsBack);
      const readNames = seesOneRow ? new Set([...namesInCode(heading), ...columnsOfOwnRow(code)]) : names;
      const reads = usesWholeRow ? source.fields : named(source.fields, readNames);
      const written = new Map((anywhere.length > 0 ? all : []).map((target) => [target, new Set(anywhere)]));
      const namedTargets = new Set<StagedTable>();
      for (const { table, bare, actions } of writes) {
        for (const target of meant(byName, table, bare)) {
          written.set(target, new Set([...(written.get(target) ?? []), ...actions]));
          namedTargets.add(target);
        }
      }
      for (const [target, actions] of written) {
        const kept = named(target.fields.filter((field) => !target.key.includes(field)));
        found.derivations.push({
          label,
          source,
          target,
          reads,
          writes: kept,
          actions,
          isNamed: namedTargets.has(target),
          usesOtherRows,
          seesOneRow,
        });
      }

      // Code that cannot be followed is most often given its table as an argument.
      const guessed =
        anywhere.length > 0 ? [...names].map((name) => ({ table: name, bare: name, actions: anywhere })) : [];
      const others = [...writes, ...guessed]
        .filter(({ actions }) => !onlyAppends(new Set(actions)))
        .flatMap(({ table, bare }) => meant(relations, table, bare));
      for (const target of new Set(others))
        if (!staged.has(target.name)) found.unstaged.push({ label, source, target });
    }
  }
  return found;
}

function readUserRelations(session: SqlSession): Promise<UserRelation[]> {
  return session.wholeCatalog<UserRelation>(`
    select c.oid, nspname || '.' || relname as name, relname as bare, relkind = 'v' as "isView",
      relpersistence = 'u' or relkind in ('f', 'v') as "isUnseen"
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'f', 'v') and relpersistence <> 't' and c.oid >= ${FIRST_USER_OID}`);
}

/** PL/pgSQL for the patch's end. What it skips then is in no list, so it can only say where to look. */
export function warnOfSkippedRows(derivations: readonly Derivation[], staged: readonly StagedTable[]): string[] {
  const patched = new Set(staged);
  return derivations.flatMap(({ label, source, target, actions }) => {
    const sides = [...new Set([source, target])].filter((each) => patched.has(each));
    if (sides.length === 0 || onlyAppends(actions)) return [];
    const skipped = `exists (select from salvage_outcome where staged in (${sides.map(({ index }) => index)}) and conflict is not null)`;
    const text = `Rows were skipped, so check the values of ${target.table.name} that ${label} keeps.`;
    return `  if ${skipped} then\n    raise warning '%', ${pg.escapeLiteral(text)};\n  end if;`;
  });
}

/** It keeps a log, such as an audit trail or an outbox, and no value that must agree with its table. */
export function onlyAppends(actions: ReadonlySet<WriteAction>): boolean {
  return actions.size === 1 && actions.has("insert");
}
