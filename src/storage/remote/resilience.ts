import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Breaker } from "../s3/breaker.ts";
import { isWorthRetrying, retryAfterMs, unavailable } from "../s3/faults.ts";
import { Hedger, type Try } from "./hedger.ts";

export const LIMITS = {
  firstBackoffMs: 50,
  longestBackoffMs: 2000,
  /** A request that gets no further for this long, waits included, is given up. */
  patienceMs: 30_000,
  deadAfterMs: 8000,
  /** Each retry that follows no progress spends one, and each success earns one back. */
  retryBudget: 300,
  /** One try, from connecting to the last byte. */
  totalMs: 120_000,
  /** Before the store's usual latency is known. */
  firstHedgeMs: 1000,
};
export type Limits = typeof LIMITS;

/** The only layer that retries. One serves all requests to a store, which share its budget and its breaker. */
export class Resilience {
  private readonly breaker: Breaker;
  private readonly hedger: Hedger;
  private budget: number;
  private retries = 0;

  constructor(private readonly limits: Limits = LIMITS) {
    this.breaker = new Breaker(limits.deadAfterMs);
    this.hedger = new Hedger(this.breaker, limits);
    this.budget = limits.retryBudget;
  }

  counters(): { retries: number; hedges: number } {
    return { retries: this.retries, hedges: this.hedger.hedges };
  }

  /** For a request that changes nothing: it is retried, and when slow a second copy races it. */
  read<T>(subject: string, signal: AbortSignal, attempt: Try<T>): Promise<T> {
    return this.retry(subject, signal, attempt, true);
  }

  /** For a request that may be repeated, but not raced. Throws `source-unavailable` naming `subject`. */
  send<T>(subject: string, signal: AbortSignal, attempt: (abortSignal: AbortSignal) => Promise<T>): Promise<T> {
    return this.retry(subject, signal, attempt, false);
  }

  private async retry<T>(subject: string, signal: AbortSignal, attempt: Try<T>, hedged: boolean): Promise<T> {
    const dead = this.breaker.signal;
    // Not AbortSignal.any, which on Node 20 keeps every signal it makes for as long as its sources live.
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    setMaxListeners(0, signal, dead);
    for (const source of [signal, dead]) source.addEventListener("abort", abort);
    try {
      if (signal.aborted || dead.aborted) abort();
      return await this.persist(subject, stop.signal, attempt, hedged);
    } catch (error) {
      signal.throwIfAborted();
      throw dead.aborted ? unavailable(subject, dead.reason, ", because the store has stopped answering") : error;
    } finally {
      for (const source of [signal, dead]) source.removeEventListener("abort", abort);
    }
  }

  private async persist<T>(subject: string, signal: AbortSignal, attempt: Try<T>, hedged: boolean): Promise<T> {
    let failures = 0;
    let advancedAt = performance.now();
    const onBytes = (): void => {
      failures = -1;
      advancedAt = performance.now();
      this.breaker.noteLife();
    };
    for (; ; this.retries++) {
      try {
        const result = await this.hedger.race(attempt, { signal, hedged, onBytes });
        this.breaker.noteLife();
        this.budget = Math.min(this.budget + 1, this.limits.retryBudget);
        return result;
      } catch (error) {
        signal.throwIfAborted();
        if (!isWorthRetrying(error)) {
          this.breaker.noteLife();
          throw unavailable(subject, error);
        }
        this.breaker.noteTrouble(error);
        const waitMs = retryAfterMs(error) + this.backoffMs(++failures);
        if (performance.now() + waitMs - advancedAt > this.limits.patienceMs)
          throw unavailable(subject, error, `, and will not be within ${this.limits.patienceMs / 1000} s`);
        if (failures > 0 && this.budget < 1) throw unavailable(subject, error, ", and the retry budget is spent");
        if (failures > 0) this.budget--;
        await sleep(waitMs, undefined, { signal });
      }
    }
  }

  /** Full jitter, so that requests which failed together do not return together. */
  private backoffMs(failures: number): number {
    return Math.random() * Math.min(this.limits.longestBackoffMs, this.limits.firstBackoffMs * 2 ** (failures - 1));
  }
}
