import { expect, test } from "vitest";
import { mergeBegunRuns, outcomeOfBegunRun, stillGoing } from "../../src/state/begun-runs.ts";

test("another machine's run is going until it stops saying so", async () => {
  const going = { ...(await stillGoing("run", { mirror: "/a", among: ["/a"], order: 1 })), machine: "another" };
  const silent = { ...going, aliveUntil: Date.now() - 1 };
  expect(await outcomeOfBegunRun(going)).toBe(null);
  expect(await outcomeOfBegunRun(silent)).toMatchObject({ mirror: "/a", verdict: "error", failure: "unfinished" });
  expect(mergeBegunRuns([going, silent])).toEqual([going]);
  expect(await outcomeOfBegunRun(mergeBegunRuns([{ ...silent, isWithdrawn: true }, going])[0])).toBe(null);
});
