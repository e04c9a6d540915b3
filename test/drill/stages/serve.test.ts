import { expect, test } from "vitest";
import { divideChecks, withAllChecks } from "../../../src/drill/stages/serve.ts";
import { parseTarget } from "../../../src/spec/target.ts";

test("a check for latest alone is a finding only in a drill that never goes there", () => {
  const findingsWith = (...written) => {
    const targets = written.map(parseTarget);
    const checks = [{ name: "uploads", type: "media", severity: "error", at: "latest" }];
    const drill = { targets, checks, services: [], database: "club" };
    const verified = { checks: [], excused: [], commandSandboxes: new Map(), outbound: [], assumptions: [] };
    return withAllChecks(drill, verified, divideChecks(drill, targets[0]), undefined).assumptions;
  };
  expect(findingsWith("worst", "latest")).toEqual([]);
  expect(findingsWith("worst")).toEqual([{ id: "checks-not-run", text: expect.stringContaining('"uploads"') }]);
});
