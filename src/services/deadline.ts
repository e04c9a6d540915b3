/**
 * Gives `work` a signal that aborts with `outer`, or once the time is up. Node 20 can collect an `AbortSignal.timeout`
 * that only `AbortSignal.any` refers to, and it then never fires.
 */
export async function within<T>(ms: number, outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const stop = (): void => controller.abort();
  const timer = setTimeout(stop, ms);
  outer.addEventListener("abort", stop);
  if (outer.aborted) stop();
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    outer.removeEventListener("abort", stop);
  }
}
