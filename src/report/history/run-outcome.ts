import {
  type DrillRecord,
  type InformedTurn,
  type MirrorOutcome,
  mergeRecords,
  NO_MIRROR,
  UNFINISHED,
  UNRECORDED,
} from "../../result/drill-record.ts";
import type { Report } from "../../result/report.ts";
import { formatInstant } from "../words.ts";
import { type PastRun, summarise, worstOf } from "./runs.ts";

const NO_RECORD: DrillRecord = { outcomes: [], baselines: [] };
const WITH_REPORTS_MISSING = { verdict: "error", failure: UNFINISHED } as const;

/** One run of a drill as written. */
export interface RunOutcome {
  /** A report for each target. */
  targets: PastRun[];
  /** Why it cannot be taken for a pass, whatever those say. */
  doubt?: string;
}

export function outcomeOfReports(reports: readonly Report[]): RunOutcome {
  return { targets: reports.map((report) => summarise(report, "")) };
}

/** A report that records none is placed by its repository and its start. */
export function turnOf({ targets: [first] }: RunOutcome): InformedTurn {
  if (first?.turn) return first.turn;
  const { location, mirrors = [], startedAt } = first ?? {};
  return {
    mirror: location ?? NO_MIRROR,
    among: location && mirrors.length === 0 ? [location] : mirrors,
    order: startedAt ? Date.parse(startedAt) : 0,
    before: NO_RECORD,
  };
}

export function doubtAbout({ targets, doubt }: RunOutcome): string | undefined {
  const expected = targets[0]?.targets ?? 1;
  return (
    doubt ?? (targets.length < expected ? `only ${targets.length} of its ${expected} reports are stored` : undefined)
  );
}

export function isPass(run: RunOutcome): boolean {
  return doubtAbout(run) === undefined && run.targets.every(({ verdict }) => verdict === "passed");
}

/** Every target was recovered and checked, whether or not in time. What its drift checks saw is their new baseline. */
export function isSound(run: RunOutcome): boolean {
  return doubtAbout(run) === undefined && run.targets.every(({ failure }) => failure === null);
}

/** The drill's record as this run left it: what it knew of earlier runs, and its own outcome. */
export function recordAfter(run: RunOutcome): DrillRecord {
  if (run.targets.length === 0) return NO_RECORD;
  const turn = turnOf(run);
  const { verdict, failure, startedAt } = worstOf(run.targets);
  if (verdict === "cancelled") return turn.before;
  const { before, ...own } = turn;
  const outcome: MirrorOutcome = isPass(run)
    ? { ...own, startedAt, verdict, failure, lastPassedAt: startedAt }
    : {
        ...own,
        startedAt,
        lastPassedAt: null,
        ...(verdict === "passed" ? WITH_REPORTS_MISSING : { verdict, failure }),
      };
  const baselines = run.targets
    .flatMap(({ driftChecks = [] }) => driftChecks)
    .filter(({ status }) => status === "passed" || status === "failed" || (status === "skipped" && isSound(run)))
    .map(({ name }) => ({ check: name, order: isSound(run) ? turn.order : 0 }));
  return mergeRecords([before, { outcomes: [outcome], baselines }]);
}

/** What became of a run that did not pass, to follow "its last run". */
export function describeOutcome({ startedAt, verdict, failure }: MirrorOutcome): string {
  const when = `at ${formatInstant(startedAt)}`;
  if (failure === UNFINISHED) return `began ${when} and left no whole result: it was killed, or could not write one`;
  if (failure === UNRECORDED) return `${when} ended as ${verdict}, and the history could not take it`;
  return `${when} ${failure === null ? "missed an objective" : `ended with ${failure}`}`;
}
