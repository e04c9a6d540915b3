import { isDeepStrictEqual } from "node:util";
import { isDiskFull, messageOf } from "../core/errors.ts";
import { redact } from "../core/secrets.ts";
import { describeOutcome } from "../report/history/run-outcome.ts";
import type { InformedTurn } from "../result/drill-record.ts";
import type { Assumption, Report } from "../result/report.ts";
import { newRunId } from "../result/start-run.ts";
import { type Mirror, mirrorsOf, type SourceSpec } from "../sources/registry.ts";
import { type BegunTurn, beginTurn, type MirrorChoice, nextTurn, recallRecord } from "../state/turn.ts";
import type { Drill } from "./file/schema.ts";

/** A run as written, on the mirror whose turn it is. */
export interface DrillTurn extends BegunTurn {
  source: SourceSpec;
}

/** By the names that the drill's record knows them by. Two may share their backups and differ in their WAL. */
export async function namedMirrors(source: SourceSpec): Promise<Map<string, Mirror>> {
  const named = new Map<string, Mirror>();
  for (const mirror of await mirrorsOf(source)) {
    const name = redact(mirror.location);
    named.set(named.has(name) ? `${name} (${mirror.number})` : name, mirror);
  }
  return named;
}

function choiceOf(mirrors: ReadonlyMap<string, Mirror>, written: SourceSpec): MirrorChoice {
  const isAllowed = ({ source }: Mirror): boolean => isDeepStrictEqual(source, { ...source, ...written });
  return {
    among: [...mirrors.keys()],
    eligible: [...mirrors].filter(([, mirror]) => isAllowed(mirror)).map(([name]) => name),
  };
}

/** Undefined if the run is interrupted first. */
export async function takeTurn(
  drill: Drill,
  runId: string,
  signal: AbortSignal,
  warn: (text: string) => void,
): Promise<DrillTurn | undefined> {
  const mirrors = await namedMirrors(drill.source);
  const options = { signal, warn: (text: string) => warn(`${drill.name}: ${text}`) };
  try {
    const begun = await beginTurn(drill, runId, choiceOf(mirrors, drill.source), options);
    return { ...begun, source: mirrors.get(begun.turn.mirror)?.source ?? drill.source };
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  }
}

/** What the next run as written will read. Whoever only looks around reads the same, and uses up no turn. */
export async function sourceInTurn(drill: Drill, signal: AbortSignal): Promise<SourceSpec> {
  const mirrors = await namedMirrors(drill.source);
  const choice = choiceOf(mirrors, drill.source);
  if (choice.eligible.length < 2) return drill.source;
  try {
    const { mirror } = nextTurn(drill, choice, await recallRecord(drill, choice.among, signal));
    return mirrors.get(mirror)?.source ?? drill.source;
  } catch (error) {
    if (signal.aborted) return drill.source;
    throw error;
  }
}

/** A drill that finds no room even for its report's folder has failed too. Bad input is thrown on without that. */
export async function failToStart(
  drills: readonly Drill[],
  error: unknown,
  signal: AbortSignal,
  warn: (text: string) => void,
): Promise<never> {
  if (isDiskFull(error) || messageOf(error).includes("EROFS"))
    for (const drill of drills) (await takeTurn(drill, newRunId(), signal, warn))?.release();
  throw error;
}

/** With its turn, a report tells how every mirror stands, even when it is the only one left. */
export function withTurn(report: Report, turn: InformedTurn): Report {
  const rehearsal = report.rehearsal && { ...report.rehearsal, turn };
  return { ...report, rehearsal, assumptions: [...aboutOtherMirrors(turn), ...report.assumptions] };
}

function aboutOtherMirrors({ mirror, among, before }: InformedTurn): Assumption[] {
  return before.outcomes
    .filter((other) => other.verdict !== "passed" && other.mirror !== mirror && among.includes(other.mirror))
    .map((other) => ({
      id: "mirror-unproven",
      text: `The last run on the mirror ${other.mirror} ${describeOutcome(other)}. The drill counts as failed until that mirror passes or is removed from the drill file.`,
    }));
}
