import { DrillError, UsageError } from "../../core/errors.ts";
import { formatLsn } from "../../core/lsn.ts";
import { nearest } from "../../core/nearest.ts";
import { formatTime } from "../../core/time.ts";
import { count } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import type { StopPoint } from "../../recovery/physical/stop.ts";
import type { TableChange } from "../../result/incident.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import { readWal, type WalHistory } from "../../wal/follow.ts";
import type { WalRecord } from "../../wal/record.ts";
import { changesOf } from "../changes.ts";
import { findBeginning } from "../commits.ts";
import { type IncidentRun, investigate } from "../incident-run.ts";
import { RelationNames } from "../names.ts";
import { selectionForChecks } from "../partial/selection.ts";
import { type Bounds, planRange, restoreRange } from "../range.ts";
import { OpenTransactions } from "../transaction-writes.ts";
import { type CheckAtPoint, PastChecker } from "./probe.ts";
import { CommitSearch, type SuspectRange } from "./search.ts";

export interface BisectRequest extends Bounds {
  check: string;
  mirror?: number;
}

/** Finds the commit at which a check went from passing to failing. It throws only a UsageError. */
export function bisect(drill: Drill, request: BisectRequest, options: PipelineOptions): Promise<PublishedReport[]> {
  const check = findCheck(drill, request.check);
  const narrowed = { ...drill, checks: [check], services: [], outbound: { queues: [] } };
  const selection = selectionForChecks(narrowed);
  const wish = { target: request.to, mirror: request.mirror, looksBack: true };
  return investigate({ kind: "bisect", drill: narrowed, ...wish }, options, (incident) =>
    incident.onPartOfCluster(selection, () => search(incident, new PastChecker(incident, check), request)),
  );
}

function findCheck({ checks, file }: Drill, written: string): CheckSpec {
  const check = checks.find(({ name }) => name === written);
  if (check?.type === "drift")
    throw new UsageError(`--check: "${written}" compares whole runs. Use pgrehearse transactions --ddl --min-rows N.`);
  if (check?.type === "http")
    throw new UsageError(
      `--check: "${written}" probes the services, which only a drill starts. Name a check on the data.`,
    );
  if (check) return check;
  const names = checks.map(({ name }) => name);
  const closest = nearest(written, names);
  throw new UsageError(
    `--check: ${file.path} has no check "${written}"${closest ? `; the nearest is "${closest}"` : ""}.`,
  );
}

async function search(incident: IncidentRun, prober: PastChecker, bounds: Bounds): Promise<void> {
  let range = await planRange(incident, bounds);
  const probes: CheckAtPoint[] = [];
  let commits = 0;
  for (;;) {
    const { copy, context, start } = await restoreRange(incident, range);
    const search = new CommitSearch(context.prefetcher, prober, copy);
    const sweep = await search.sweep(start, range.plan.until);
    probes.unshift(...sweep.probes);
    commits += sweep.commits;
    if (sweep.bracket) {
      const bracket = await search.narrow(sweep.bracket);
      return blame(incident, prober, bracket, await tablesTouched(context.prefetcher, bracket), { probes, commits });
    }
    const [backup, ...older] = bounds.from || probes.some(({ passed }) => passed) ? [] : range.older;
    if (!backup) break;
    incident.note("info", `The check already fails in ${range.plan.backup.label}; going back to ${backup.label}.`);
    const until = { kind: "up-to", lsn: (probes[0] as CheckAtPoint).stop.end } as const;
    range = { plan: { ...range.plan, backup, until }, from: null, older };
  }
  record(incident, probes.at(-1) as CheckAtPoint);
  throw noCulprit(prober.check.name, probes, commits, bounds);
}

/** The check's own failure is what was asked about, so it does not fail this run. */
function record(incident: IncidentRun, { recovered, verification }: CheckAtPoint): void {
  incident.record({ recovered, verified: { ...verification, outbound: [], failure: null } });
}

async function tablesTouched(wal: WalHistory, { commit, bad }: SuspectRange): Promise<TableChange[]> {
  const { from } = await findBeginning(wal, commit.xid, commit.after.lastRecord);
  const transactions = new OpenTransactions();
  let tables: TableChange[] = [];
  const visit = (record: WalRecord): boolean => {
    const work = transactions.note(record);
    if (!work || record.end < commit.after.end) return false;
    tables = changesOf(work, new RelationNames().add(bad.relations));
    return true;
  };
  await readWal(wal, { from, rmids: OpenTransactions.rmids, visit });
  return tables;
}

function blame(
  incident: IncidentRun,
  prober: PastChecker,
  { commit, bad }: SuspectRange,
  tables: TableChange[],
  { probes, commits }: { probes: CheckAtPoint[]; commits: number },
): void {
  const flips = probes.filter(({ passed }, n) => passed !== (probes[n - 1]?.passed ?? passed)).length;
  record(incident, bad);
  const culprit = {
    xid: String(commit.xid),
    lsn: formatLsn(commit.after.lastRecord),
    committedAt: formatTime(commit.time),
    check: prober.check.name,
    database: prober.database,
    tables,
    recoverTo: `before-xid:${commit.xid}`,
    commits,
    probes: prober.count,
    flips,
  };
  incident.record({ own: { culprit } });
  const earlier = `To look for an earlier one, add --to before-xid:${commit.xid}.`;
  const repaired = probes.at(-1)?.passed ? " The check passes again at the end of the range." : "";
  if (flips > 1) {
    const text = `The check was seen to flip ${flips} times between passing and failing, so this may not be the first commit that broke it. ${earlier}${repaired}`;
    incident.warn({ id: "flips", text });
  } else {
    const text = `Bisect does not test every commit, so it can miss one that broke the check only for a while. ${earlier}`;
    incident.limits.push({ id: "bisect-samples", text });
  }
}

function noCulprit(name: string, probes: readonly CheckAtPoint[], commits: number, { from }: Bounds): DrillError {
  const [first, last] = [probes[0], probes.at(-1)] as [CheckAtPoint, CheckAtPoint];
  const tried = `at ${count(probes.length, "point")} among ${count(commits, "commit")}, from ${placeOf(first.stop)} to ${placeOf(last.stop)}`;
  const firstPass = probes.find(({ passed }) => passed);
  if (!firstPass) {
    return new DrillError(
      "check-never-passed",
      `The check "${name}" never passed: it was already failing at the start, and failed ${tried}. ${first.verification.checks[0]?.message ?? ""}`.trim(),
      from ? "Give an earlier --from, or none." : "The damage is older than the oldest backup, or the check is wrong.",
    );
  }
  const since = firstPass === first ? "" : ` once it passes, which it does by ${placeOf(firstPass.stop)}`;
  return new DrillError(
    "check-never-fails",
    `The check "${name}" never fails${since}: it was run ${tried}.`,
    "If it failed only for a while, give a --to inside that time. For damage that breaks no check, use pgrehearse transactions.",
  );
}

function placeOf({ lastTime, end }: StopPoint): string {
  return lastTime === null ? `lsn:${formatLsn(end)}` : formatTime(lastTime);
}
