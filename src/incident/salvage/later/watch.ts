import { keysOf } from "../../../checks/queries/fragments.ts";
import { groupBy } from "../../../core/group-by.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { type RelationNames, rootOf } from "../../names.ts";
import type { PatchRules } from "../rules.ts";
import { PatchedTables } from "../screen.ts";
import type { ColumnDefinition, TableDefinition } from "../shape.ts";
import type { LostColumn, StagedTable } from "../stage.ts";
import type { DamageTrace } from "../trace.ts";
import { readStorage, type StoredColumn } from "./columns.ts";

/** A key on which later work is looked for in the WAL: a damaged table's own, or that of its parent. */
export interface KeyWatch {
  id: number;
  /** The damaged table. */
  staged: StagedTable;
  /** Names the rule, if it is a parent's key. Then only a key's arrival matters. */
  reference: string | null;
  /** The numbers of the damaged table's columns that refer to that parent. */
  referring?: number[];
  /** Set if the keys are those of a dropped column's values. There too only an arrival matters. */
  column?: LostColumn;
  /** Set if the keys are those that the damage took from its rows, and the patch would give back. Leaving one does not matter. */
  isOldKey?: boolean;
  key: ColumnDefinition[];
  /** A query for each damaged row's number, `n`, and its key as k0, k1… */
  keys: string;
  /** By each file that the watched table has had: how it stores a row, and the key's places in that. */
  files: Map<number, { columns: StoredColumn[]; places: number[] }>;
  /** The WAL does not show all that was done to the watched table. */
  isOpaque: boolean;
  /** Some of its files may hold other types than it has now. */
  isRetyped: boolean;
}

/** Those on tables that anyone has written to since. */
export async function planWatches(
  session: SqlSession,
  { tables: all, columns: lost }: { tables: readonly StagedTable[]; columns: readonly LostColumn[] },
  { references }: PatchRules,
  { database, later }: DamageTrace,
  names: RelationNames,
): Promise<KeyWatch[]> {
  const watches: KeyWatch[] = [];
  const owner = (file: number): number => names.ofFile(database, file)?.oid ?? 0;
  const written = names.filesOf(database).filter(({ file }) => later.tallies.get(database)?.has(file));
  const writtenFiles = groupBy(written, ({ oid }) => [oid]);
  const structural = later.structural.map(({ work }) => work);
  /** By OID: the ALTER TABLEs that copied its rows, before each of which its files may have had another layout. */
  const copyings = groupBy(structural, ({ tallies }) =>
    tallies.filter(({ locked, copied }) => locked && copied > 0).map(({ id }) => owner(id)),
  );
  /** A file that came and went between two readings of the catalog has no name. */
  const skipping = new Set(
    structural.flatMap(({ tallies, droppedFiles }) => {
      const renewed = new Set(tallies.filter(({ created }) => created).map(({ id }) => owner(id)));
      return droppedFiles.map(owner).filter((oid) => !renewed.has(oid));
    }),
  );
  const withLaterRows = new Set(
    written.flatMap((relation) => {
      const { inserted = 0, updated = 0, deleted = 0 } = later.tallies.get(database)?.get(relation.file) ?? {};
      return inserted + updated + deleted > 0 ? rootOf(relation).oid : [];
    }),
  );
  /** Another table has taken its name, after people had written to the first. */
  const wasSwapped = ({ saved, table }: StagedTable): boolean =>
    saved.oid !== table.oid && withLaterRows.has(saved.oid);

  async function watch(
    table: TableDefinition,
    about: Pick<KeyWatch, "staged" | "reference" | "referring" | "column" | "isOldKey" | "key" | "keys">,
  ): Promise<void> {
    const ownFiles = table.parts.flatMap((oid) => writtenFiles.get(oid) ?? []);
    const storage = ownFiles.length > 0 ? await readStorage(session, table) : undefined;
    const files: KeyWatch["files"] = new Map();
    for (const { oid, file } of ownFiles) {
      const columns = storage?.get(oid) ?? [];
      const places = about.key.map(({ number }) => columns.findIndex((column) => column.number === number));
      if (!places.includes(-1)) files.set(file, { columns, places });
    }
    // A damaged table is refused if its types have changed, unless they have been changed back.
    const harmless = about.reference ? 0 : 1;
    const isRetyped = files.size > 1 && table.parts.some((oid) => (copyings.get(oid)?.length ?? 0) > harmless);
    const isOpaque =
      isRetyped || table.parts.some((oid) => skipping.has(oid)) || (!about.reference && wasSwapped(about.staged));
    if (files.size > 0 || isOpaque) watches.push({ ...about, id: watches.length, files, isOpaque, isRetyped });
  }

  for (const staged of all) {
    const key = staged.key.map(({ sql }, n) => `(coalesce(bad, good)).${sql} as k${n}`);
    const keys = `select n, ${key.join(", ")} from ${staged.rows} where num_nonnulls(good, bad) > 0`;
    await watch(staged.table, { staged, reference: null, key: staged.key, keys });
    const rekeyed = `from ${staged.rows} where conflict is null and rekeyed`;
    const oldKeys = `select n, ${staged.key.map(({ sql }, n) => `(good).${sql} as k${n}`).join(", ")} ${rekeyed}`;
    if ((await session.query(`select ${rekeyed} limit 1`)).rows.length > 0)
      await watch(staged.table, { staged, reference: null, isOldKey: true, key: staged.key, keys: oldKeys });
  }
  for (const column of lost) {
    const { staged, values } = column;
    await watch(staged.table, { staged, reference: null, column, key: staged.key, keys: `table ${values}` });
  }
  const future = new PatchedTables(all);
  for (const { label, child, parent } of references) {
    const staged = future.stagedFor(child);
    if (!staged) continue;
    const key = parent.columns.flatMap((sql) => parent.table.fields.filter((field) => field.sql === sql));
    // Only the rows whose reference the patch would write.
    const keys = `select * from (${future.version(child, staged, "good")}\n except ${future.version(child, staged, "bad")}) r
      where num_nulls(${keysOf("r", child.columns)}) = 0`;
    const referring = staged.table.fields.filter(({ sql }) => child.columns.includes(sql)).map(({ number }) => number);
    await watch(parent.table, { staged, reference: label, referring, key, keys });
  }
  return watches;
}
