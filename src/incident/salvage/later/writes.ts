import { groupBy } from "../../../core/group-by.ts";
import { endsTransaction, isCommit, parseOutcome } from "../../../wal/contents.ts";
import { readWal, type WalHistory } from "../../../wal/follow.ts";
import { RM_HEAP, RM_HEAP2 } from "../../../wal/heap.ts";
import type { WalRecord } from "../../../wal/record.ts";
import { columnsOf, type Tuple } from "../../../wal/tuple.ts";
import type { DamageTrace } from "../trace.ts";
import { keyText, writtenColumns } from "./columns.ts";
import { RowMirror, type SeenChange } from "./mirror.ts";
import type { KeyWatch } from "./watch.ts";

/** Each takes one row of a table in `load.ts`. */
export interface LaterWorkSinks {
  /** `columns` is null when a row took or left the key, and empty when it was saved unchanged. */
  write(watch: number, xid: number, key: string, arrived: boolean, columns: number[] | null): void;
  /** A row went from one key to another. */
  rekey(watch: number, xid: number, from: string, to: string): void;
  commit(xid: number, afterSteps: number): void;
}

/** By `watch/xid`: the key of a row that has left its partition, and arrives with the next insert. */
type MovingRows = Map<string, string>;

/** Reads what everyone but the culprits did to the watched keys, and marks the watches on which some of it is hidden. */
export async function readLaterWrites(
  wal: WalHistory,
  { database, steps, later, checkpoint }: DamageTrace,
  watches: readonly KeyWatch[],
  { scratch, sinks }: { scratch: number; sinks: LaterWorkSinks },
): Promise<void> {
  const watchesOn = groupBy(watches, ({ files }) => files.keys());
  const mirror = new RowMirror(scratch, database, watchesOn.keys());
  const culprits = new Set(steps.flat().flatMap(({ work }) => work.xids));
  // ALTER TABLE logs the rows that it copies as inserts.
  const copies = new Set(
    later.structural.flatMap(({ work: { xids, tallies } }) =>
      tallies.filter(({ created, locked }) => created && locked).flatMap(({ id }) => xids.map((xid) => `${xid}/${id}`)),
    ),
  );
  /** By each open transaction that wrote to a watched table: the watches on which it did something unreadable. */
  const open = new Map<number, KeyWatch[]>();
  const moving: MovingRows = new Map();
  let afterSteps = 0;

  function close(record: WalRecord): void {
    const { xid: own, subtransactions } = parseOutcome(record);
    if (record.start === steps[afterSteps]?.[0]?.commit.after.lastRecord) afterSteps++;
    for (const xid of [own].concat(subtransactions)) {
      const hidden = open.get(xid);
      open.delete(xid);
      if (!hidden || !isCommit(record) || afterSteps === 0) continue;
      sinks.commit(xid, afterSteps);
      for (const watch of hidden) watch.isOpaque = true;
    }
  }

  function visit(record: WalRecord): boolean {
    if (endsTransaction(record)) close(record);
    const { xid } = record;
    const change = mirror.note(record);
    if (!change || culprits.has(xid) || (change.kind === "insert" && copies.has(`${xid}/${change.file}`))) return false;
    const hidden = open.get(xid) ?? [];
    open.set(xid, hidden);
    for (const watch of watchesOn.get(change.file) ?? [])
      if (!report(watch, xid, change, sinks, moving) && !hidden.includes(watch)) hidden.push(watch);
    return false;
  }
  await readWal(wal, { from: checkpoint, rmids: [RM_HEAP, RM_HEAP2], pageImages: true, visit });
}

/** Returns false if the change could not be read. */
function report(
  { id, reference, column, isOldKey, files }: KeyWatch,
  xid: number,
  change: SeenChange,
  { write, rekey }: LaterWorkSinks,
  moving: MovingRows,
): boolean {
  const file = files.get(change.file);
  const onlyArrivals = Boolean(reference ?? column ?? isOldKey);
  if (!file || (onlyArrivals && change.added.length === 0)) return true;
  const { columns, places } = file;
  const rowOf = (tuple?: Tuple): { key: string; values: (Buffer | null)[] } | undefined => {
    const values = tuple && columnsOf(tuple, columns);
    const key = values && keyText(values, columns, places);
    return values && key !== undefined ? { key, values } : undefined;
  };
  const [old, added] = [rowOf(change.old), change.tuples.map(rowOf)];
  if (change.removed !== null && (!old || added.includes(undefined))) return false;
  if (old && old.key === added[0]?.key) {
    if (!onlyArrivals || isOldKey) write(id, xid, old.key, false, writtenColumns(old.values, added[0].values, columns));
    return true;
  }
  if (!onlyArrivals) {
    const mover = `${id}/${xid}`;
    const from = old?.key ?? moving.get(mover);
    moving.delete(mover);
    if (old) write(id, xid, old.key, false, null);
    if (old && change.kind === "move") moving.set(mover, old.key);
    if (from !== undefined && added[0]) rekey(id, xid, from, added[0].key);
  }
  if (onlyArrivals && old && added[0]) rekey(id, xid, old.key, added[0].key);
  else for (const row of added) if (row) write(id, xid, row.key, true, null);
  return !added.includes(undefined);
}
