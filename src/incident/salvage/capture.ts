import pg from "pg";
import { EXACT_SETTINGS } from "../../postgres/exact-values.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { formatTid } from "../../wal/heap.ts";
import { effectsOf } from "../changes.ts";
import { isChunkBookkeeping } from "../hypertables.ts";
import { type Relation, type RelationName, RelationNames, readRelations, rootOf } from "../names.ts";
import { type Reference, readReferences } from "../references.ts";
import {
  type ColumnDefinition,
  counterpart,
  keyOf,
  mismatchOf,
  readShapes,
  rowText,
  type TableDefinition,
} from "./shape.ts";
import type { DamagingCommit } from "./trace.ts";
import { readTriggerPrints } from "./triggers.ts";
import { oncePerSlot, type TidChunk, type VersionSide } from "./versions.ts";

const TIDS_AT_ONCE = 4096;
/** Pair numbers for a table that is read whole. Unless it was emptied, one key is taken to mean one row. */
const [NEW_ROW, UNKNOWN_ROW] = [0, -1];

/** A table that the culprits touched, with its rows from around each step in files inside the sandbox. */
export interface SavedTable {
  /** As it was just before the damage. */
  shape: TableDefinition;
  files: string[];
  /** The first step that left rows in it. */
  firstWritten?: number;
  refused: string | null;
  /** Its shape when it was last read, which shows the columns that it has lost since the first. */
  last: TableDefinition;
  /** Those of them that the culprits dropped. The rest of the table can still be put right. */
  droppedColumns: DroppedColumn[];
  /** What tells the triggers that it had during the damage from newer ones. */
  triggers: Set<string>;
  /** Its foreign keys, as in `shape`. */
  references: ParentReference[];
}

export interface ParentReference extends Reference {
  /** The tables whose queries show the parent's rows. */
  parents: RelationName[];
}

export interface DroppedColumn {
  field: ColumnDefinition;
  step: number;
  /** Inside the sandbox: each row's key and its value, from just before that step. */
  file?: string;
}

/** Saves the row versions that each step removed, from just before it, and those that it added, from just after. */
export class DamagedRowSaver {
  readonly names = new RelationNames();
  /** By OID; a partition's rows go to its partitioned table. */
  readonly tables = new Map<number, SavedTable>();
  /** Tables that the culprits made, which are left alone, and those whose definition they changed. */
  readonly created = new Map<number, string>();
  readonly altered = new Set<string>();
  /** The tables and partitions that they dropped, by OID, with the step that did it. */
  readonly dropped = new Map<number, { name: string; step: number }>();
  private before: Relation[] = [];
  private exports = 0;

  /** `folder` is inside the sandbox. */
  constructor(
    private readonly folder: string,
    private readonly blind: boolean,
  ) {}

  /** It may be run again on a fork, so it keeps nothing until it is through. */
  async save(session: SqlSession, commits: readonly DamagingCommit[], step: number, side: VersionSide): Promise<void> {
    await session.client.query([...EXACT_SETTINGS, "set local timezone = 'UTC'"].join(""));
    const relations = await readRelations(session);
    this.names.add(relations);
    if (side === "removed") this.before = relations;
    else this.noteEffects(commits, step, relations);
    const versionsOf = this.versionFinder(commits, side);
    const touched = relations.flatMap((relation) => {
      const versions = versionsOf(relation);
      const isLeftAlone = this.created.has(rootOf(relation).oid) || isChunkBookkeeping(relation.name);
      return versions === undefined || isLeftAlone ? [] : [{ relation, versions }];
    });
    const oids = touched.flatMap(({ relation }) => [relation.oid, rootOf(relation).oid]);
    const shapes = new Map((await readShapes(session, `c.oid = any('{${oids}}')`)).map((shape) => [shape.oid, shape]));
    const triggers = await readTriggerPrints(session, oids);
    const effects = side === "added" ? commits.flatMap(({ work }) => effectsOf(work, this.names)) : [];
    const truncated = new Set(effects.filter(([, effect]) => effect === "truncated").map(([{ oid }]) => oid));
    const references = await readParents(
      session,
      oids.filter((oid) => !this.tables.has(oid)),
      relations,
    );
    const saved: [SavedTable, string][] = [];
    for (const { relation, versions } of touched) {
      const now = shapes.get(rootOf(relation).oid) as TableDefinition;
      const table = this.tableFor(now, side === "added" ? step : null, references.get(now.oid));
      for (const name of triggers.get(relation.oid) ?? []) table.triggers.add(name);
      for (const name of triggers.get(now.oid) ?? []) table.triggers.add(name);
      if (relation.file === 0) continue;
      if (side === "added") table.firstWritten ??= step;
      const pair = truncated.has(relation.oid) ? NEW_ROW : UNKNOWN_ROW;
      for (const source of sourcesOf(shapes.get(relation.oid) as TableDefinition, versions, pair)) {
        const file = `${this.folder}/rows.${++this.exports}`;
        await session.client.query(
          `copy (select ${step}, ${side === "added"}, ${relation.oid}, ${columnsOf(table, now)} from ${source}) to ${pg.escapeLiteral(file)} (format binary)`,
        );
        saved.push([table, file]);
      }
    }
    for (const [table, file] of saved) table.files.push(file);
  }

  /** Its function gives null for all a relation's rows, and undefined if the step left that alone. */
  private versionFinder(
    commits: readonly DamagingCommit[],
    side: VersionSide,
  ): (relation: Relation) => TidChunk[] | null | undefined {
    const tallies = commits.flatMap(({ work }) => work.tallies);
    const written = new Set(tallies.map(({ id }) => id));
    const replaced = new Set(
      side === "removed"
        ? commits.flatMap(({ work }) => work.droppedFiles)
        : tallies.filter(({ created }) => created).map(({ id }) => id),
    );
    const byFile = new Map<number, TidChunk[]>();
    for (const [file, versions] of commits.flatMap((commit) => [...commit.versions])) {
      if (versions === null) replaced.add(file);
      const chunks = byFile.get(file) ?? [];
      byFile.set(file, chunks);
      chunks.push(...(versions?.[side] ?? []));
    }
    if (commits.length > 1) for (const [file, chunks] of byFile) byFile.set(file, oncePerSlot(chunks, side));
    return ({ oid, file }) => {
      if (replaced.has(file) || this.blind) return null;
      return written.has(file) || written.has(oid) ? (byFile.get(file) ?? []) : undefined;
    };
  }

  private noteEffects(commits: readonly DamagingCommit[], step: number, after: readonly Relation[]): void {
    // A partitioned table has no file, so only the catalog shows that it has gone.
    const left = new Set(after.map(({ oid }) => oid));
    const locked = new Set(
      commits.flatMap(({ work }) => work.tallies.filter((each) => each.locked).map(({ id }) => id)),
    );
    for (const { oid, name } of this.before)
      if (!left.has(oid) && locked.has(oid)) this.dropped.set(oid, { name, step });
    const existed = new Set(this.before.map(({ oid }) => oid));
    for (const [relation, effect] of commits.flatMap(({ work }) => effectsOf(work, this.names))) {
      const root = rootOf(relation);
      if (!existed.has(root.oid)) this.created.set(root.oid, root.name);
      else if (effect !== "truncated") this.altered.add(root.name);
    }
  }

  /** `afterStep` is set if only culprits have changed the table since it was last read. */
  private tableFor(now: TableDefinition, afterStep: number | null, references: ParentReference[] = []): SavedTable {
    const blank = { files: [], refused: null, droppedColumns: [], triggers: new Set<string>(), references };
    const table: SavedTable = this.tables.get(now.oid) ?? { shape: now, last: now, ...blank };
    const { shape, last } = table;
    this.tables.set(now.oid, table);
    const lost = shape.fields.filter((field) => counterpart(field, shape, last) && !counterpart(field, shape, now));
    if (afterStep !== null) table.droppedColumns.push(...lost.map((field) => ({ field, step: afterStep })));
    table.last = now;
    table.refused ??= now.unsupported ?? mismatchOf(shape, now);
    return table;
  }
}

/** By the OID of the table that has the foreign key. */
async function readParents(
  session: SqlSession,
  oids: readonly number[],
  relations: readonly Relation[],
): Promise<Map<number, ParentReference[]>> {
  const ancestries = new Map(relations.map(({ oid, ancestry }) => [oid, ancestry]));
  const byChild = new Map<number, ParentReference[]>();
  for (const reference of await readReferences(session, oids)) {
    const parents = ancestries.get(reference.parent) ?? [];
    byChild.set(reference.child, [...(byChild.get(reference.child) ?? []), { ...reference, parents }]);
  }
  return byChild;
}

/** The pair's number, the key and the row, in the first shape seen. */
function columnsOf({ shape }: SavedTable, now: TableDefinition): string {
  const [key, fields] = [keyOf(shape), shape.fields].map((list) => list.map((field) => counterpart(field, shape, now)));
  return `u.pair::int8, ${key?.length ? rowText("t", key) : "null::text"}, ${rowText("t", fields ?? [])}`;
}

/** FROM clauses that together give the rows as `t`. A version that is not visible here was never anyone's to see. */
function* sourcesOf({ sql }: TableDefinition, versions: TidChunk[] | null, pairIfWhole: number): Generator<string> {
  if (versions === null) return yield `only ${sql} t, (select ${pairIfWhole} as pair) u`;
  let [tids, pairs]: [string[], number[]] = [[], []];
  const source = (): string =>
    `unnest('{${tids}}'::tid[], '{${pairs}}'::int8[]) u(tid, pair), lateral (select * from only ${sql} r where ctid = u.tid offset 0) t`;
  for (const list of versions) {
    for (let at = 0; at < list.length; at += 2) {
      tids.push(`"${formatTid(list[at] ?? 0)}"`);
      pairs.push(list[at + 1] ?? 0);
      if (tids.length < TIDS_AT_ONCE) continue;
      yield source();
      [tids, pairs] = [[], []];
    }
  }
  if (tids.length > 0) yield source();
}
