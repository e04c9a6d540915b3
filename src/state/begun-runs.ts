import { readlink } from "node:fs/promises";
import { hostname } from "node:os";
import * as z from "zod";
import { ifUnreadable } from "../core/errors.ts";
import { isHeld } from "../core/held-name.ts";
import { type MirrorOutcome, turnSchema, UNFINISHED } from "../result/drill-record.ts";

/** A run says this often that it is still going. Other machines take it for killed when it has missed three. */
export const RENEW_EVERY_MS = 5 * 60_000;
const LEASE_MS = 3 * RENEW_EVERY_MS;

/** Written before a run does anything, so that one which can write nothing more is not forgotten. */
export const begunRunSchema = turnSchema.extend({
  runId: z.string(),
  machine: z.string(),
  aliveUntil: z.number(),
  /** It was interrupted or had bad input, and so says nothing. */
  isWithdrawn: z.boolean(),
});

export type BegunRun = z.infer<typeof begunRunSchema>;

/** The run must hold its id as a name for as long as it goes on. */
export async function stillGoing(runId: string, turn: z.infer<typeof turnSchema>): Promise<BegunRun> {
  const { mirror, among, order } = turn;
  const aliveUntil = Date.now() + LEASE_MS;
  return { mirror, among, order, runId, machine: await thisMachine(), aliveUntil, isWithdrawn: false };
}

export function mergeBegunRuns(runs: readonly BegunRun[]): BegunRun[] {
  const lastWordLast = runs.toSorted((a, b) => +a.isWithdrawn - +b.isWithdrawn || a.aliveUntil - b.aliveUntil);
  return [...new Map(lastWordLast.map((run) => [run.runId, run])).values()];
}

/** Null while it is going, and if it was withdrawn. */
export async function outcomeOfBegunRun(run: BegunRun): Promise<MirrorOutcome | null> {
  if (run.isWithdrawn) return null;
  if (run.machine === (await thisMachine()) ? await isHeld(run.runId) : Date.now() < run.aliveUntil) return null;
  const { mirror, among, order } = run;
  const startedAt = new Date(order).toISOString();
  return { mirror, among, order, startedAt, verdict: "error", failure: UNFINISHED, lastPassedAt: null };
}

/** A held name is seen only within one network namespace. */
async function thisMachine(): Promise<string> {
  return `${hostname()} ${await readlink("/proc/self/ns/net").catch(ifUnreadable(""))}`;
}
