import { devNull } from "node:os";
import { basename, dirname } from "node:path";
import { DrillError, keepThrown } from "../core/errors.ts";
import { inParallel } from "../core/parallel.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import type { PastRun } from "../report/history/runs.ts";
import type { KnownState } from "../report/history/standing.ts";
import { type DrillRecord, listedMirrorsOf } from "../result/drill-record.ts";
import { folderName } from "../result/files.ts";
import type { WindowLoss } from "../result/window.ts";
import { origin } from "../spec/fields.ts";
import { readRecord } from "../state/record.ts";
import { StateOutOfReach } from "../state/store.ts";
import { readWindows } from "../state/window-ledger.ts";
import { parseBucketUrl } from "../storage/location.ts";
import type { DrillOutline } from "./file/outline.ts";

const DRILLS_AT_ONCE = 32;

/** What `status` and the dashboards must know of a drill besides its reports. */
export async function stateOfDrill(
  drill: DrillOutline | KeptDrill,
  signal: AbortSignal,
): Promise<KnownState & { bucketFault: string | null }> {
  const { record, copies } = await readRecord(drill, signal);
  const ledger = await readWindows(drill, signal).catch(keepThrown(DrillError));
  const windows = ledger instanceof DrillError ? [] : ledger;
  const isLedgerDamaged = ledger instanceof DrillError && !(ledger instanceof StateOutOfReach);
  // Any further reason for which a drill is failed, whatever its runs say, belongs in this list.
  const objections = [
    ...copies.damage.map(({ message }) => message),
    ...(isLedgerDamaged ? [ledger.message] : []),
    ...damageSincePass(windows, record),
  ];
  const known = { record, objections, windows, bucketFault: copies.bucketFault?.message ?? null };
  if (!("file" in drill)) return known;
  const hasOnlyEverHadOne = listedMirrorsOf(record).length === 1 && record.outcomes.length === 1;
  const mirrorsInFile = hasOnlyEverHadOne ? undefined : await mirrorsWrittenIn(drill);
  return { ...known, expectEveryMs: drill.metrics.expectEvery, mirrorsInFile };
}

/** Damage in the window's ledger that no verdict has told of, such as an ad hoc run finds. A later pass has seen it mended. */
function damageSincePass(windows: Awaited<ReturnType<typeof readWindows>>, record: DrillRecord): string[] {
  const listed = listedMirrorsOf(record);
  return windows.flatMap(({ location, window }) => {
    if (listed.length > 1 && !listed.includes(location)) return [];
    const last = record.outcomes.find(({ mirror }) => listed.length <= 1 || mirror === location);
    const isOpen = ({ code, accepted, foundAt }: WindowLoss): boolean =>
      code !== null && accepted === null && !(Date.parse(foundAt) < Date.parse(last?.lastPassedAt ?? ""));
    return window.losses.filter(isOpen).map(({ message }) => message);
  });
}

/** By name, for each drill whose file was given, and each whose runs were found in a history or among uploads. */
export async function statesOfDrills(
  drills: readonly DrillOutline[],
  runs: readonly PastRun[],
  signal: AbortSignal,
): Promise<Map<string, KnownState>> {
  const homes = new Map<string, DrillOutline | KeptDrill>();
  for (const { drill: name, kind, asWritten, folder } of runs) {
    if (kind !== "drill" || !asWritten || basename(dirname(folder)) !== folderName(name)) continue;
    const root = dirname(dirname(folder));
    // This user's own history may have another drill of that name.
    const home = homes.get(name) ?? { name, history: { dir: devNull } };
    homes.set(name, parseBucketUrl(root) ? { ...home, upload: root } : { ...home, history: { dir: root } });
  }
  for (const drill of drills) homes.set(drill.name, drill);
  const read = async (drill: KeptDrill, lane: AbortSignal): Promise<[string, KnownState]> => [
    drill.name,
    await stateOfDrill(drill, lane),
  ];
  return new Map(await inParallel(homes.values(), DRILLS_AT_ONCE, signal, read));
}

/** Undefined where they are in a tool's own configuration, which may be another on this machine. */
async function mirrorsWrittenIn({ source, file }: DrillOutline): Promise<string[] | undefined> {
  const [{ sourceSchema }, { namedMirrors }] = await Promise.all([
    import("../sources/registry.ts"),
    import("./turn.ts"),
  ]);
  const parsed = origin.run(dirname(file.path), () => sourceSchema.safeParse(source));
  const mirrors = parsed.success ? [...(await namedMirrors(parsed.data))] : [];
  return mirrors[0]?.[1].isInDrillFile ? mirrors.map(([name]) => name) : undefined;
}
