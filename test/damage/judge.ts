/** What a case can come to. Those that are false must never happen. */
export const OUTCOMES = {
  "healthy, passed": true,
  "damaged, failed": true,
  "contradicts itself in its values, failed at deep": true,
  "differs from the healthy copy, failed at deep": true,
  "only a second backup can show it, and did": true,
  "answers as the healthy copy does, passed": true,
  "FALSE ALARM": false,
  "FALSE PASS": false,
  "NO VERDICT": false,
};

/**
 * `standard` must notice rows that are missing or in excess, and wrong keys in any index that its report does not name as
 * `uncompared`. Broken constraints and compressed values may take `deep`.
 * A copy that gives other answers without contradicting itself must disagree with the earlier backup.
 * `copy` can `check` itself at a level, `ask` the oracle and `compare` itself. None is done where it could not change the outcome.
 */
export async function judge(damage, copy, askHealthy) {
  const standard = await copy.check("standard");
  // amcheck would excuse a scan that misreads sound keys, at the cost of not comparing them.
  if (!damage && /\.(account|entry|reading)_/.test(copy.uncompared())) return "FALSE ALARM";
  if (!damage)
    return standard === "passed" && (await copy.check("deep")) === "passed" ? "healthy, passed" : "FALSE ALARM";
  if (standard !== "passed") return standard === "failed" ? "damaged, failed" : "NO VERDICT";

  const { answers, contradictions } = await copy.ask();
  const isExcused = ({ about, index }) => about === "values" && (!index || copy.uncompared().includes(index));
  if (!contradictions.every(isExcused)) return "FALSE PASS";
  if (contradictions.length === 0 && answers.join() === (await askHealthy()).answers.join())
    return "answers as the healthy copy does, passed";

  const deep = await copy.check("deep");
  if (deep === "error") return "NO VERDICT";
  if (contradictions.length > 0)
    return deep === "failed" ? "contradicts itself in its values, failed at deep" : "FALSE PASS";
  if (!(await copy.compare())) return "FALSE PASS";
  return deep === "failed"
    ? "differs from the healthy copy, failed at deep"
    : "only a second backup can show it, and did";
}
