import { setTimeout as sleep } from "node:timers/promises";
import { ExponentialBackoff, fullJitterGenerator, handleWhen, retry } from "cockatiel";

export interface RetryRules {
  firstBackoffMs: number;
  longestBackoffMs: number;
  /** How long to wait after a failed try, given the backoff that is due. Null gives up with that try's error. */
  waitAfter(error: unknown, backoffMs: number): number | null;
}

/** The product's only retry loop. A try that gets somewhere calls `onProgress`, which starts the backoff afresh. */
export function withRetries<T>(
  rules: RetryRules,
  signal: AbortSignal,
  tryOnce: (onProgress: () => void) => Promise<T>,
): Promise<T> {
  // Full jitter, so that requests which failed together do not return together.
  const first = new ExponentialBackoff({
    generator: fullJitterGenerator,
    initialDelay: rules.firstBackoffMs,
    maxDelay: rules.longestBackoffMs,
  }).next();
  let backoff = first;
  let waitMs: number | null = null;
  const isWorthRetrying = (error: unknown): boolean => {
    waitMs = signal.aborted ? null : rules.waitAfter(error, backoff.duration);
    backoff = backoff.next(undefined);
    return waitMs !== null;
  };
  return retry(handleWhen(isWorthRetrying), {}).execute(async () => {
    // The policy's own wait could not be interrupted.
    if (waitMs !== null) await sleep(waitMs, undefined, { signal });
    return tryOnce(() => {
      backoff = first;
    });
  }, signal);
}

export function isTransientStatus(httpStatus: number): boolean {
  return httpStatus === 408 || httpStatus === 429 || httpStatus >= 500;
}

/** Reads a Retry-After header, which holds seconds or a date; 0 if there is none. */
export function retryAfterMs(header: string | null | undefined): number {
  if (!header) return 0;
  return Math.max(0, /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now() || 0);
}
