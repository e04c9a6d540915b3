import { expect, test } from "vitest";
import { errorBudgetOf } from "../../../src/drill/report/error-budget.ts";
import { sloSchema } from "../../../src/spec/slo.ts";

const MINUTE = 60_000;
const budget = (slo, outageMs) => errorBudgetOf({ slo: sloSchema.parse(slo) }, outageMs);

test("99.5% over 30 days leaves 216 minutes", () => {
  expect(budget({ target: "99.5%", window: "30d" }, 54 * MINUTE)).toMatchObject({
    totalMs: 216 * MINUTE,
    share: 0.25,
    level: { name: "normal" },
  });
});

test("an outage of exactly the budget exhausts it", () => {
  expect(budget({ target: "99,9 %" }, 43.2 * MINUTE)).toMatchObject({ share: 1, level: { name: "exhausted" } });
});

test("a request-based SLO counts requests at the declared rate", () => {
  expect(budget({ target: "99.9%", rate: "6000/min" }, MINUTE).requests).toEqual({
    perSecond: 100,
    total: 259_200,
    spent: 6000,
  });
});

test("the highest level reached applies, in whatever order the policy is written", () => {
  const policy = [
    { name: "freeze", at: "40%", action: "Stop releases" },
    { name: "review", at: "10%" },
  ];
  const level = (minutes) => budget({ target: "99.5%", policy }, minutes * MINUTE).level;
  expect([level(1), level(30)?.name, level(100)?.action]).toEqual([null, "review", "Stop releases"]);
});

test("an unknown recovery time spends an unknown share and reaches no level", () => {
  expect(budget({ target: "99.5%" }, null)).toMatchObject({ share: null, level: null });
});

test.each(["100%", "0%", 0.995, "99.5", "high"])("the target %j is refused", (target) => {
  expect(sloSchema.safeParse({ target }).success).toBe(false);
});
