/** Milliseconds since it was made, on the monotonic clock. */
export type Stopwatch = () => number;

export function startStopwatch(): Stopwatch {
  const origin = performance.now();
  return () => Math.round((performance.now() - origin) * 10) / 10;
}
