import { expect, test } from "vitest";
import { measuredRto } from "../../../src/drill/report/objectives.ts";
import { criticalPath } from "../../../src/report/critical-path.ts";
import { rtoFigure } from "../../../src/report/sections/figures.ts";
import { MINUTE, measured, sampleReport } from "../../report/sample.ts";

const declaring = (minutes) =>
  sampleReport({ phases: [measured("provision", 0, MINUTE, { declaredMs: minutes * MINUTE })] });

test("a declared wait for a server counts in place of the sandbox's start, and is shown as declared", () => {
  const report = declaring(40);
  expect([report.verdict, report.rto.totalMs]).toEqual(["objective-missed", (7 + 39 + 10) * MINUTE]);
  expect(rtoFigure(report).basis).toBe("10m measured, 46m declared");
  const path = criticalPath(report);
  expect(path).toContainEqual({ name: "provision", basis: "declared", ms: 39 * MINUTE });
  expect(path.reduce((sum, { ms }) => sum + ms, 0)).toBe(report.rto.totalMs);
});

test("a shorter estimate takes nothing off, and a real recovery has its server", () => {
  expect(declaring(0.5).rto.totalMs).toBe(17 * MINUTE);
  const { phases, rto } = declaring(40);
  const wall = { measuredMs: rto.measuredMs, writableMs: null };
  expect(measuredRto(phases, wall, null, { isRehearsal: false }).totalMs).toBe(17 * MINUTE);
});
