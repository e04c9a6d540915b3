import { randomInt } from "node:crypto";
import { messageOf } from "../core/errors.ts";
import { hold } from "../core/held-name.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { type RunOutcome, recordAfter, turnOf } from "../report/history/run-outcome.ts";
import { type DrillRecord, type InformedTurn, mergeRecords, NO_MIRROR, UNFINISHED } from "../result/drill-record.ts";
import { RENEW_EVERY_MS, stillGoing } from "./begun-runs.ts";
import { leaveMark, type Mark } from "./marks.ts";
import { readRecentRuns } from "./recent-runs.ts";
import { type KeptRecord, readRecord, writeRecord } from "./record.ts";

/** By name. */
export interface MirrorChoice {
  among: string[];
  /** Those that the drill file lets a run read. */
  eligible: string[];
}

/** The drill's record, with whatever its newest reports add. */
export async function recallRecord(
  drill: KeptDrill,
  among: readonly string[],
  signal: AbortSignal,
): Promise<KeptRecord> {
  // A report that carries the record stands for all before it, but runners may have been at several mirrors at once.
  const isEnough = (runs: readonly RunOutcome[]): boolean => {
    const turns = runs.filter(({ targets }) => targets.length > 0).map(turnOf);
    const informed = turns.filter(({ before }) => before.outcomes.length > 0);
    const hasSeenAll = among.every((name) => turns.some(({ mirror }) => mirror === name));
    return turns.length > 0 && (hasSeenAll || informed.length >= among.length);
  };
  const [kept, { runs }] = await Promise.all([
    readRecord(drill, signal, among),
    readRecentRuns(drill, isEnough, signal),
  ]);
  return { ...kept, record: mergeRecords([kept.record, ...runs.map(recordAfter)]) };
}

/** The mirror that has waited longest. */
export function nextTurn(drill: KeptDrill, { among, eligible }: MirrorChoice, kept: KeptRecord): InformedTurn {
  const { record, begun, copies } = kept;
  const taken = [...record.outcomes, ...begun.filter(({ isWithdrawn }) => !isWithdrawn)];
  const lastTurnOf = (name: string): number =>
    Math.max(0, ...taken.filter(({ mirror }) => mirror === name).map(({ order }) => order));
  const waiting = eligible.toSorted((a, b) => lastTurnOf(a) - lastTurnOf(b));
  // A runner that keeps nothing, and can read no bucket, would otherwise never get past the first.
  const mayForget = taken.length === 0 && (!drill.upload || copies.bucketFault !== null);
  const mirror = waiting[mayForget && waiting.length > 1 ? randomInt(waiting.length) : 0] ?? NO_MIRROR;
  const order = Math.max(Date.now(), ...[...taken, ...begun].map((each) => each.order + 1));
  return { mirror, among, order, before: record };
}

/** A run that is on record as going. If it ends in any way but `recordOutcome` or `withdrawTurn`, it has failed. */
export interface BegunTurn {
  turn: InformedTurn;
  /** Comes before its outcome is recorded, so that the two are not written at once. */
  stopRenewing(): Promise<void>;
  /** For a run that ends without a report, because of bad input. */
  withdraw(): Promise<void>;
  release(): void;
}

/** Trouble in writing is only a warning: the drill must run all the same. */
export async function beginTurn(
  drill: KeptDrill,
  runId: string,
  mirrors: MirrorChoice,
  { signal, warn }: { signal: AbortSignal; warn(text: string): void },
): Promise<BegunTurn> {
  const kept = await recallRecord(drill, mirrors.among, signal);
  for (const { message } of kept.copies.damage) warn(`${message} It is made anew from the reports.`);
  const turn = nextTurn(drill, mirrors, kept);
  const letGo = await hold(runId);
  const ended = new AbortController();
  const complain = (error: unknown): void => {
    if (!signal.aborted && !ended.signal.aborted) warn(`this run's start may not be on record: ${messageOf(error)}`);
  };
  const sayGoing = async (known: KeptRecord, lane: AbortSignal): Promise<void> =>
    writeRecord(drill, known, { begun: [await stillGoing(runId, turn)] }, lane);
  await sayGoing(kept, signal).catch(complain);
  await leaveMark(drill, turn.mirror, { order: turn.order, ending: "unfinished" });

  let renewing = Promise.resolve();
  const timer = setInterval(() => {
    renewing = readRecord(drill, ended.signal)
      .then((known) => sayGoing(known, ended.signal))
      .catch(complain);
  }, RENEW_EVERY_MS).unref();
  const stopRenewing = (): Promise<void> => {
    clearInterval(timer);
    ended.abort();
    return renewing;
  };
  return {
    turn,
    stopRenewing,
    async withdraw() {
      await stopRenewing();
      await withdrawTurn(drill, runId, turn, signal).catch((error) => warn(messageOf(error)));
    },
    release() {
      stopRenewing();
      letGo?.();
    },
  };
}

/** Leaves things as if the run had not begun. */
export async function withdrawTurn(
  drill: KeptDrill,
  runId: string,
  turn: InformedTurn,
  signal: AbortSignal,
): Promise<void> {
  await leaveMark(drill, turn.mirror, markOf(turn.before, turn.mirror), turn.order);
  const withdrawn = { ...(await stillGoing(runId, turn)), isWithdrawn: true };
  const kept = await readRecord(drill, signal, turn.among);
  await writeRecord(drill, kept, { begun: [withdrawn] }, signal);
}

/** Adds a run that has ended to the drill's record, and gives that even if it could not be written. */
export async function recordOutcome(
  drill: KeptDrill,
  run: RunOutcome,
  signal: AbortSignal,
): Promise<{ record: DrillRecord; fault?: unknown }> {
  let record = recordAfter(run);
  const { mirror, among } = turnOf(run);
  await leaveMark(drill, mirror, markOf(record, mirror));
  try {
    const kept = await readRecord(drill, signal, among);
    record = mergeRecords([kept.record, record]);
    await writeRecord(drill, kept, record, signal);
    return { record };
  } catch (fault) {
    return { record, fault };
  }
}

/** For a mirror that has had no run, one that says nothing. */
function markOf(record: DrillRecord, mirror: string): Mark {
  const outcome = record.outcomes.find((each) => each.mirror === mirror);
  if (!outcome) return { order: 0, ending: "passed" };
  return { order: outcome.order, ending: outcome.failure === UNFINISHED ? "unfinished" : outcome.verdict };
}
