// `npm run test:damage` runs fresh seeds; `npm run test:damage -- SEED…` runs those, and tells all about them.
import { randomInt } from "node:crypto";
import { availableParallelism } from "node:os";
import { inParallel } from "../../src/core/parallel.ts";
import { wholeNumberFrom } from "../support/environment.ts";
import { withHistory } from "./case.ts";
import { CASES_A_HISTORY, historyOf } from "./draw.ts";
import { describe, isWrong, summarise } from "./summary.ts";

const named = process.argv.slice(2).map(Number);
const count = wholeNumberFrom("DAMAGE_CASES", 1000);
const first = wholeNumberFrom("DAMAGE_SEED", randomInt(1e7) * CASES_A_HISTORY);
const lanes = wholeNumberFrom("DAMAGE_PARALLEL", availableParallelism());
const seeds = named.length > 0 ? named : Array.from({ length: count }, (_, at) => first + at);
if (!seeds.every(Number.isSafeInteger)) throw new Error("A seed is a whole number.");
if (named.length === 0) console.log(`Seeds ${first} to ${first + count - 1}`);

// Cases under way are left to end, because each stops its own servers and removes its own folder.
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort());

const results = [];
for (const history of new Set(seeds.map(historyOf))) {
  if (interruption.signal.aborted) break;
  const own = seeds.filter((seed) => historyOf(seed) === history);
  await withHistory(history, (runCase) =>
    inParallel(own, lanes, new AbortController().signal, async (seed) => {
      if (interruption.signal.aborted) return;
      const result = await runCase(seed);
      results.push(result);
      if (isWrong(result) || named.length > 0) console.log(describe(result));
      else if (result.outcome.match(/second backup|at deep/)) console.log(describe(result).split("\n")[0]);
    }),
  );
  console.error(`${results.length} of ${seeds.length}`);
}
console.log(summarise(results));
process.exitCode = results.some(isWrong) || interruption.signal.aborted ? 1 : 0;
