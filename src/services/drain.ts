import { setTimeout as sleep } from "node:timers/promises";
import type { CheckedCopy } from "../checks/check.ts";
import { type CheckRequest, runCheck } from "../checks/run/one.ts";
import { roundMs } from "../core/clock.ts";
import type { Run } from "../result/run.ts";
import type { Drain } from "../result/services.ts";

const LEAST_INTERVAL_MS = 100;
/** Counting takes at most a tenth of the time, so that it hardly slows what it measures. */
const REST_FACTOR = 9;
/** With fewer, a rate tells more about how often the queue was counted than about its worker. */
const ENOUGH_FALLS = 10;

export interface QueueSample {
  atMs: number;
  pending: number;
}

/** Counts a queue again and again while the services run. */
export class QueueWatch {
  private readonly samples: QueueSample[] = [];

  constructor(
    private readonly run: Run,
    private readonly copy: CheckedCopy,
    private readonly request: CheckRequest,
  ) {}

  /** Resolves with how long the count took. A worker may hold a lock, so a count that fails is only a sample less. */
  async sample(): Promise<number> {
    const { counts, durationMs } = (await runCheck(this.run, this.copy, this.request)).result;
    if (counts.pending !== undefined) this.samples.push({ atMs: this.run.clock(), pending: counts.pending });
    return durationMs ?? 0;
  }

  /** Goes on until `isOver` says so of the newest count. */
  async follow(isOver: (pending: number | undefined) => boolean): Promise<Drain | undefined> {
    for (let tookMs = 0; ; ) {
      await sleep(Math.max(LEAST_INTERVAL_MS, Math.min(tookMs * REST_FACTOR, 5000)), null, { signal: this.run.signal });
      const wasOver = isOver(this.samples.at(-1)?.pending);
      tookMs = await this.sample();
      if (wasOver && isOver(this.samples.at(-1)?.pending)) return drainOf(this.samples);
    }
  }
}

/** The rate leaves out the wait for the worker to begin, and the time after the queue was empty. */
export function drainOf(samples: readonly QueueSample[]): Drain | undefined {
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last || first === last) return undefined;
  const steps = samples.slice(1).map((to, at) => ({ from: samples[at] as QueueSample, to }));
  const falls = steps.filter(({ from, to }) => to.pending < from.pending);
  const drained = falls.reduce((sum, { from, to }) => sum + from.pending - to.pending, 0);
  const busy = steps.filter(({ from }) => from.pending > 0 && from.atMs >= (falls[0]?.from.atMs ?? Infinity));
  const msOf = (some: typeof steps): number => some.reduce((sum, { from, to }) => sum + to.atMs - from.atMs, 0);
  // A worker that finishes a batch now and then was at work before the first fall too, for as long as between the others.
  const pauses = busy.filter(
    (step) => step.to.pending >= step.from.pending && step.to.atMs < (falls.at(-1)?.to.atMs ?? 0),
  );
  const busyMs = msOf(busy) + msOf(pauses) / Math.max(1, falls.length - 1);
  const outranCounts = last.pending === 0 && busy.length === falls.length && falls.length < ENOUGH_FALLS;
  return {
    watchedMs: roundMs(last.atMs - first.atMs),
    drained,
    left: last.pending,
    perSecond: busyMs > 0 ? Number(((1000 * drained) / busyMs).toPrecision(3)) : null,
    ...(busyMs > 0 && outranCounts && { isLowerBound: true }),
  };
}
