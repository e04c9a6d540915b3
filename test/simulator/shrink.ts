import { buildModel } from "./history/history.ts";

/**
 * Drops targets, then operations, for as long as the same mismatch remains with the same reported code.
 * `simulate` takes a history and returns its results.
 */
export async function shrink(history, result, simulate) {
  let smallest = { history: { ...history, drills: [result.drill] }, result };
  const sameMismatch = ({ target, mismatch, actual }) =>
    target === result.target && mismatch === result.mismatch && actual.code === result.actual.code;
  const attempt = async (candidate) => {
    const { history } = buildModel(candidate);
    if (!history.drills[0]?.targets.includes(result.target)) return false;
    const found = (await simulate(history)).find(sameMismatch);
    if (found) smallest = { history, result: found };
    return Boolean(found);
  };

  const keepTargets = (keep) => {
    const [drill] = smallest.history.drills;
    return { ...smallest.history, drills: [{ ...drill, targets: drill.targets.filter(keep) }] };
  };
  const others = result.drill.targets.filter((name) => name !== result.target);
  const failsAlone = others.length === 0 || (await attempt(keepTargets((name) => name === result.target)));
  if (!failsAlone && others.length > 1)
    for (const other of others) await attempt(keepTargets((name) => name !== other));

  // From the end, because an operation can go only after those that need it.
  for (const { id } of history.operations.toReversed()) {
    const operations = smallest.history.operations.filter((operation) => operation.id !== id);
    if (operations.length < smallest.history.operations.length) await attempt({ ...smallest.history, operations });
  }
  return smallest;
}
