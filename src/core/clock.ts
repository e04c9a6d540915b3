/** Milliseconds since it was made, on the monotonic clock. */
export type Stopwatch = () => number;

export function startStopwatch(): Stopwatch {
  const origin = performance.now();
  return () => roundMs(performance.now() - origin);
}

/** Reports keep tenths of a millisecond. */
export function roundMs(ms: number): number {
  return Math.round(ms * 10) / 10;
}
