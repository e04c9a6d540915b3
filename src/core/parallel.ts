/**
 * Works through `items`, `lanes` at a time, and returns the results in the items' order. The first failure aborts the
 * others, and is thrown once they have all stopped, so that nothing still writes when the caller cleans up.
 */
export async function inParallel<Item, Result = void>(
  items: Iterable<Item> | AsyncIterable<Item>,
  lanes: number,
  signal: AbortSignal,
  work: (item: Item, signal: AbortSignal) => Promise<Result>,
): Promise<Result[]> {
  signal.throwIfAborted();
  const queue = (async function* () {
    let position = 0;
    for await (const item of items) yield { item, position: position++ };
  })();
  const results: Result[] = [];
  const controllers = Array.from({ length: Math.max(lanes, 1) }, () => new AbortController());
  const faults: unknown[] = [];
  const fail = (reason: unknown): void => {
    faults.push(reason);
    for (const controller of controllers) controller.abort(reason);
  };
  const onAbort = (): void => fail(signal.reason);
  const runLane = async (lane: AbortController): Promise<void> => {
    try {
      for (let next = await queue.next(); !next.done && faults.length === 0; next = await queue.next()) {
        results[next.value.position] = await work(next.value.item, lane.signal);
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
  return results;
}
