/**
 * Works through `items`, `lanes` at a time. The first failure aborts the others, and is thrown once they have all
 * stopped, so that nothing still writes when the caller cleans up.
 */
export async function inParallel<T>(
  items: Iterable<T> | AsyncIterable<T>,
  lanes: number,
  signal: AbortSignal,
  work: (item: T, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  signal.throwIfAborted();
  const queue = (async function* () {
    yield* items;
  })();
  const controllers = Array.from({ length: lanes }, () => new AbortController());
  const faults: unknown[] = [];
  const fail = (reason: unknown): void => {
    faults.push(reason);
    for (const controller of controllers) controller.abort(reason);
  };
  const onAbort = (): void => fail(signal.reason);
  const runLane = async (lane: AbortController): Promise<void> => {
    try {
      for (let next = await queue.next(); !next.done && faults.length === 0; next = await queue.next()) {
        await work(next.value, lane.signal);
      }
    } catch (error) {
      fail(error);
    }
  };
  signal.addEventListener("abort", onAbort);
  await Promise.all(controllers.map(runLane));
  signal.removeEventListener("abort", onAbort);
  await queue.return();
  if (faults.length > 0) throw faults[0];
}
