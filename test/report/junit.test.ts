import { execa } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { renderJunit } from "../../src/report/junit.ts";
import { FAILED, lacks } from "../support/desk.ts";
import { sampleReport } from "./sample.ts";

const check = (changes) => ({ ...sampleReport().checks[0], ...changes });
const totals = (changes) =>
  /<testsuites .*failures="(\d+)" errors="(\d+)"/
    .exec(renderJunit({ ...sampleReport(), ...changes }))
    .slice(1)
    .map(Number);

test.for([
  ["a pass", {}, [0, 0]],
  ["a failed warning", { checks: [check({ status: "failed", severity: "warning" })] }, [0, 0]],
  ["a bad archive", { ...FAILED, checks: [] }, [1, 0]],
  [
    "an empty and a broken check",
    { ...FAILED, checks: [check({ status: "empty" }), check({ status: "error" })] },
    [2, 1],
  ],
  ["a broken machine", { ...FAILED, verdict: "error" }, [0, 1]],
  ["an interruption", { ...FAILED, verdict: "cancelled" }, [0, 1]],
  ["a missed objective", { rpo: { ms: 9, objective: { limitMs: 1, status: "missed" } } }, [1, 0]],
])("failures and errors are counted for %s", ([, changes, expected]) => {
  expect(totals(changes)).toEqual(expected);
});

test("any name or message leaves the XML well formed", async ({ skip }) => {
  skip(await lacks("xmllint"), "xmllint is not installed");
  const texts = [
    "",
    "]]>",
    "\0\u001b\ud800\uffff",
    ...fc.sample(fc.string({ unit: "binary" }), { seed: 1, numRuns: 200 }),
  ];
  const checks = texts.map((text) => check({ name: text, status: "failed", message: text, samples: [text] }));
  const input = renderJunit(sampleReport({ drill: `<a b="c">&'`, checks }));
  const { stdout } = await execa("xmllint", ["--xpath", "concat(count(//failure), //testsuite/@name)", "-"], { input });
  expect(stdout).toBe(`${texts.length}<a b="c">&' (latest)`);
});
