import { createHash, type KeyObject } from "node:crypto";
import { createWriteStream } from "node:fs";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { inParallel } from "../../core/parallel.ts";
import { renderDashboard } from "../../report/history/dashboard.tsx";
import type { KnownState } from "../../report/history/standing.ts";
import { analyse, standingsOf } from "../../report/history/trend.ts";
import { FILES, folderName, isShareable } from "../../result/files.ts";
import { sealRuns } from "../index-file.ts";
import type { OutFolder } from "../out-folder.ts";
import { type Digests, formatManifest } from "../seal/manifest.ts";
import type { StoredRun, StoredRuns } from "./load.ts";
import { formatEnd, type Period } from "./period.ts";

interface BundleOptions {
  period: Period;
  /** By drill, as of now. */
  states: ReadonlyMap<string, KnownState>;
  key: KeyObject | null;
  signal: AbortSignal;
}

/** Copies runs byte for byte, whatever their verdict, and seals them together with an index and a dashboard. */
export async function writeBundle(
  out: OutFolder,
  { runs, unreadable }: StoredRuns,
  { period, states, key, signal }: BundleOptions,
): Promise<void> {
  const placed = place(runs);
  const withheld: Digests = new Map();
  await inParallel(placed, 16, signal, async ([to, stored], lane) => {
    for (const [path, digest] of await copyRun(stored, join(out.path, to), lane)) withheld.set(join(to, path), digest);
  });
  if (withheld.size > 0) await writeFile(join(out.path, FILES.withheld), formatManifest(withheld));

  const copies = [...placed].map(([folder, { run }]) => ({ ...run, folder }));
  const [from, to] = [formatEnd(period.from), formatEnd(period.to)];
  const subtitle = `From ${from ?? "the first run"} to ${to ?? "the last run"}`;
  const histories = analyse(copies);
  const standings = standingsOf(histories, Math.min(period.to, Date.now()), statesAtEndOf(period, states));
  const page = renderDashboard(standings, histories, { subtitle, unreadable: unreadable.length, reports: copies });
  await writeFile(join(out.path, FILES.dashboard), page);
  await out.finish();
  const status = standings.map(({ drill, state, covers, windows }) => ({ drill, state, covers, windows }));
  await sealRuns(out.path, copies, key, { from, to, exportedAt: new Date().toISOString(), unreadable, status });
}

/** What has happened since a period ended says nothing of it. */
function statesAtEndOf({ to }: Period, states: BundleOptions["states"]): BundleOptions["states"] {
  if (to >= Date.now()) return states;
  const earlier = [...states].map(([drill, { record }]): [string, KnownState] => {
    const outcomes = record?.outcomes.filter(({ startedAt }) => Date.parse(startedAt) <= to) ?? [];
    return [drill, { record: { outcomes, baselines: [] } }];
  });
  return new Map(earlier);
}

/** A folder for each, oldest first. A stored report's ids are anyone's text, so they too are made safe. */
function place(runs: readonly StoredRun[]): Map<string, StoredRun> {
  const placed = new Map<string, StoredRun>();
  const order = ({ run }: StoredRun): string => run.startedAt + run.folder;
  for (const stored of runs.toSorted((a, b) => (order(a) < order(b) ? -1 : 1))) {
    const first = join(folderName(stored.run.drill), folderName(stored.run.runId));
    let path = first;
    for (let n = 2; placed.has(path); n++) path = `${first}-${n}`;
    placed.set(path, stored);
  }
  return placed;
}

/** Returns the digests of the files that it left behind as row data. */
async function copyRun({ storage, path: folder }: StoredRun, to: string, signal: AbortSignal): Promise<Digests> {
  const withheld: Digests = new Map();
  await mkdir(to, { recursive: true });
  for await (const page of storage.walkNames(folder, signal)) {
    for (const { path } of page.filter(({ kind }) => kind === "file")) {
      const name = folder === "" ? path : path.slice(folder.length + 1);
      if (!isShareable(name)) {
        const hash = createHash("sha256");
        await pipeline(storage.read(path, signal), hash);
        withheld.set(name, hash.digest("hex"));
      } else if (storage.remote) {
        await pipeline(storage.read(path, signal), createWriteStream(join(to, name)));
      } else {
        await copyFile(join(storage.location, path), join(to, name));
      }
    }
  }
  return withheld;
}
