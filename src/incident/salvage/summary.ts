import { DrillError } from "../../core/errors.ts";
import { groupBy } from "../../core/group-by.ts";
import { formatTime } from "../../core/time.ts";
import { count, nameSome } from "../../core/units.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import { applicable } from "../../result/assumptions.ts";
import type { Salvage } from "../../result/incident.ts";
import { changesOf } from "../changes.ts";
import type { IncidentRun } from "../incident-run.ts";
import type { RelationNames } from "../names.ts";
import { databasesOf, relationsIn } from "../view.ts";
import type { DamagedRowSaver } from "./capture.ts";
import type { TableDoubt } from "./derived/unstaged.ts";
import type { DroppedPart } from "./dropped/save.ts";
import type { KeyWatch } from "./later/watch.ts";
import type { DamageTrace, DamagingCommit } from "./trace.ts";

export async function summarise(
  { drill, watchdog }: IncidentRun,
  latest: ReplayedServer,
  trace: DamageTrace,
  names: RelationNames,
): Promise<Salvage> {
  const databases = await databasesOf(latest);
  const database = trace.database === 0 ? drill.database : databases.get(trace.database);
  if (database === undefined) throw salvageFailed("The database that the transactions wrote to has been dropped.");
  const tables: Salvage["switchLoses"]["tables"] = [];
  for (const [oid, name] of databases) {
    const tallies = [...(trace.later.tallies.get(oid)?.values() ?? [])];
    if (tallies.length === 0) continue;
    names.add(await relationsIn(latest.server, name, watchdog.signal));
    for (const { effects: _, ...change } of changesOf({ xids: [], database: oid, tallies, droppedFiles: [] }, names)) {
      if (change.inserted + change.updated + change.deleted > 0) tables.push({ database: name, ...change });
    }
  }
  const commits = trace.steps.flat();
  const [first, last] = [commits[0], commits.at(-1)] as [DamagingCommit, DamagingCommit];
  return {
    xids: commits.map(({ commit }) => String(commit.xid)),
    database,
    firstCommitAt: formatTime(first.commit.time),
    lastCommitAt: formatTime(last.commit.time),
    restorable: 0,
    conflicts: 0,
    tables: [],
    switchLoses: { target: `before-xid:${first.commit.xid}`, commits: trace.later.commits, tables },
    triggers: [],
    applied: false,
  };
}

const LARGE_OBJECTS = 2613;

export function noteLimits(
  incident: IncidentRun,
  { tables, triggers, inDroppedFile }: Salvage,
  { altered, created }: DamagedRowSaver,
  { steps }: DamageTrace,
): void {
  for (const { table, refused, droppedColumns = [] } of tables) {
    if (refused) incident.note("warn", `The patch leaves out ${table}: ${refused}.`);
    for (const column of refused ? [] : droppedColumns)
      incident.note("warn", `The patch does not bring back the dropped column ${column} of ${table}.`);
  }
  if (inDroppedFile) incident.note("warn", `dropped.sql can bring back ${nameSome(inDroppedFile, 20)}.`);
  for (const { table, name } of triggers) incident.note("warn", `The patch fires the trigger ${name} on ${table}.`);
  const redefined = [...new Set([...altered, ...created.values()])];
  const limits = applicable({
    "schema-changes":
      redefined.length > 0 &&
      `The transactions created, altered or dropped ${redefined.join(", ")}; the patch does not undo that.`,
    "large-objects":
      steps.flat().some(({ work }) => work.tallies.some(({ id }) => id === LARGE_OBJECTS)) &&
      "The transactions changed large objects (pg_largeobject); the patch does not undo that.",
    "salvage-scope": "Unlogged tables leave no WAL and are not salvaged.",
    "application-values":
      tables.some(({ restorable }) => restorable > 0) &&
      "The patch restores rows, and knows only the rules of your constraints and checks. Values that your application keeps in step with those rows, such as positions, nested sets and cached totals, need their own check.",
  });
  incident.limits.push(...limits);
}

export function noteDroppedLimits(
  incident: IncidentRun,
  parts: readonly DroppedPart[],
  { tables, dropped }: DamagedRowSaver,
  { xids, inDroppedFile }: Salvage,
): void {
  const damaged = [...dropped]
    .filter(([oid, { name, step }]) => inDroppedFile?.includes(name) && (tables.get(oid)?.firstWritten ?? step) < step)
    .map(([, { name }]) => name);
  const unplaced = parts.flatMap(({ names, unplaced }) => (unplaced ? `${count(unplaced, "value")} of ${names}` : []));
  const earlier = `pgrehearse extract --target before-xid:${xids[0]}`;
  const limits = applicable({
    "dropped-damaged":
      damaged.length > 0 &&
      `dropped.sql has ${nameSome(damaged, 20)} as it was when dropped, with what the earlier transactions did to it. The rows before that are in conflicts.csv, and ${earlier} gives the table.`,
    "dropped-unplaced":
      unplaced.length > 0 &&
      `dropped.sql leaves out ${nameSome(unplaced, 20)}, because the row is gone or its key has changed hands. ${earlier} gives the old rows.`,
  });
  for (const limit of limits) incident.warn(limit);
}

export function noteHiddenWork(incident: IncidentRun, watches: readonly KeyWatch[]): void {
  const tables = [...new Set(watches.filter(({ isOpaque }) => isOpaque).map(({ staged }) => staged.table.name))];
  const limits = applicable({
    "hidden-later-work":
      tables.length > 0 &&
      `The WAL does not show all that later work did to ${tables.join(", ")} or to a parent: full_page_writes was off, or a table was rewritten or replaced. Columns are not merged there, and a key that was freed and used again may go unseen.`,
  });
  incident.limits.push(...limits);
}

/** Each counts as one conflict of its table. */
export function noteTableDoubts(incident: IncidentRun, summary: Salvage, doubts: readonly TableDoubt[]): void {
  const byTable = groupBy(doubts, ({ table }) => [table]);
  for (const [table, own] of byTable) {
    const reasons = own.map(({ reason }) => ({ reason, rows: 1 }));
    const undamaged = { deleted: 0, changed: 0, inserted: 0, restorable: 0, repaired: 0, refused: null };
    summary.tables.push({ table, ...undamaged, conflicts: own.length, reasons });
  }
  summary.conflicts += doubts.length;
  if (doubts.length === 0) return;
  const text = `After the patch, recompute the values that triggers keep in ${nameSome([...byTable.keys()], 20)}.`;
  incident.warn({ id: "derived-values", text });
}

export function salvageFailed(message: string): DrillError {
  return new DrillError(
    "salvage-failed",
    message,
    "Use conflicts.csv, or get the earlier rows with pgrehearse extract --table TABLE --target before-xid:N --into old.",
  );
}
