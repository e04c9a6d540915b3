import { inDatabase } from "../../postgres/sql-session.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { LoadedBase } from "../../recovery/physical/load.ts";
import { effectsOf } from "../changes.ts";
import type { Commit } from "../commits.ts";
import type { IncidentRun } from "../incident-run.ts";
import { requireSoundTables } from "../sound-tables.ts";
import { databasesOf, relationsIn, viewAt } from "../view.ts";
import type { DamagedRowSaver } from "./capture.ts";
import { type CopyBeforeDrop, dropsAnything } from "./dropped/save.ts";
import type { DamageTrace, DamagingCommit } from "./trace.ts";
import type { VersionSide } from "./versions.ts";

/** A job may empty a table every minute. Beyond this many times, the report says that later work is hidden. */
const MOST_PAUSES = 100;

/** Takes the copy through the damage, saves the rows on both sides of each step, and keeps a fork from before each drop. */
export async function captureSteps(
  incident: IncidentRun,
  { copy, context: { watchdog } }: LoadedBase,
  trace: DamageTrace,
  capture: DamagedRowSaver,
): Promise<CopyBeforeDrop[]> {
  const { signal } = watchdog;
  const kept: CopyBeforeDrop[] = [];
  let database: string | undefined;
  let pauses = 0;
  for (const [step, commits] of trace.steps.entries()) {
    const stops = { removed: commits[0]?.commit.before, added: commits.at(-1)?.commit.after };
    const save = (side: VersionSide): Promise<void> =>
      viewAt(
        copy,
        () => stops[side],
        async (replayed: ReplayedServer) => {
          database = (await databasesOf(replayed)).get(trace.database);
          if (database === undefined) return;
          if (side === "removed") await requireSoundBeforeDrop(incident, replayed, database, commits);
          await inDatabase(replayed.server, database, signal, (session) => capture.save(session, commits, step, side));
        },
      );
    await save("removed");
    // Only afterwards does the catalog show whether it dropped anything, and replay cannot go back.
    const before = commits.some(({ work }) => effectsOf(work, capture.names).length > 0) ? await copy.fork() : null;
    await save("added");
    if (before && database !== undefined && dropsAnything(capture, step))
      kept.push({ copy: before, stop: () => stops.removed, database, step });
    else await before?.discard();
    for (const commit of fleeting(trace, step, capture)) {
      if (database === undefined || pauses++ >= MOST_PAUSES) break;
      const name = database;
      capture.names.add(
        await viewAt(
          copy,
          () => commit.after,
          ({ server }) => relationsIn(server, name, signal),
        ),
      );
    }
  }
  return kept;
}

/**
 * The later commits, until the next step, that gave a damaged table or its parent a file which another then replaced.
 * Only the catalog of that moment can name such a file. Each is found by the names that the one before it has added.
 */
function* fleeting(
  { database, later }: DamageTrace,
  step: number,
  { tables, names }: DamagedRowSaver,
): Generator<Commit> {
  const parents = [...tables.values()].flatMap(({ references }) => references.map(({ parent }) => parent));
  const watched = new Set([...tables.keys(), ...parents]);
  const dropped = new Set(later.structural.flatMap(({ work }) => work.droppedFiles));
  const isWatched = (file: number): boolean =>
    names.ofFile(database, file)?.lineage.some(({ oid }) => watched.has(oid)) ?? false;
  for (const { commit, work, afterSteps } of later.structural) {
    if (afterSteps !== step + 1 || work.database !== database || !work.droppedFiles.some(isWatched)) continue;
    const own = new Set(work.droppedFiles);
    if (work.tallies.some(({ id, created }) => created && dropped.has(id) && !own.has(id))) yield commit;
  }
}

/** Other tables are checked on the latest copy, but the files of one that is dropped or truncated end here. */
async function requireSoundBeforeDrop(
  incident: IncidentRun,
  replayed: ReplayedServer,
  database: string,
  commits: readonly DamagingCommit[],
): Promise<void> {
  const files = new Set(commits.flatMap(({ work }) => work.droppedFiles));
  if (files.size === 0) return;
  const relations = await relationsIn(replayed.server, database, incident.watchdog.signal);
  const doomed = relations.filter(({ file }) => files.has(file)).map(({ oid }) => oid);
  await requireSoundTables(incident, replayed, database, doomed);
}
