import { type ComponentChild, h } from "preact";
import { render } from "preact-render-to-string";
import { formatDuration } from "../core/units.ts";
import { ACCEPTED_LOSS } from "../result/assumptions.ts";
import type { CheckResult } from "../result/check.ts";
import type { Objective, Report } from "../result/report.ts";
import { describeLoss } from "./window/describe.ts";
import { explainWindow } from "./window/gaps.ts";

interface TestCase {
  name: string;
  ms?: number | null;
  outcome: "passed" | "failure" | "error" | "skipped";
  message?: string | null;
  detail?: string;
}

const OBJECTIVE_OUTCOMES = { met: "passed", missed: "failure", untested: "skipped" } as const;

/** Characters that XML 1.0 cannot hold even when escaped. */
const NOT_XML = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

/** One suite for a CI server: the run, each check and each objective is a test case. It is red unless the run passed. */
export function renderJunit(report: Report): string {
  const { rto, rpo } = report;
  const cases = [
    runCase(report),
    ...report.checks.map(checkCase),
    ...stepCases(report),
    ...objectiveCase("RTO", rto.totalMs, rto.objective),
    ...objectiveCase("RPO", rpo.ms, rpo.objective),
    ...windowCases(report),
  ];
  const total = (outcome: TestCase["outcome"]): number => cases.filter((one) => one.outcome === outcome).length;
  const totals = {
    tests: cases.length,
    failures: total("failure"),
    errors: total("error"),
    time: seconds(rto.measuredMs),
  };
  const name = `${report.drill} (${report.target.requested})`;
  const suite = element(
    "testsuite",
    {
      name,
      ...totals,
      skipped: total("skipped"),
      timestamp: report.startedAt.slice(0, 19),
      hostname: report.runner.host,
    },
    element("properties", {}, element("property", { name: "runId", value: report.runId })),
    cases.map((one) => caseElement(one, name)),
  );
  // The HTML renderer is loaded anyway and escapes all but "]]>"; an XML library would add 80 ms to each run.
  const xml = render(h("testsuites", { name: "pgrehearse", ...totals }, suite));
  return `<?xml version="1.0" encoding="UTF-8"?>\n${xml.replace(NOT_XML, "\ufffd").replaceAll("]]>", "]]&gt;")}\n`;
}

function runCase({ kind, failure, verdict, rto }: Report): TestCase {
  const outcome = !failure ? "passed" : verdict === "failed" ? "failure" : "error";
  const message = failure && `${failure.code}: ${failure.message}`;
  return { name: kind, ms: rto.measuredMs, outcome, message, detail: failure?.hint };
}

function checkCase({ name, status, severity, durationMs, message, samples }: CheckResult): TestCase {
  const base = { name: `check: ${name}`, ms: durationMs, message: message ?? status, detail: samples.join("\n") };
  if (status === "passed" || status === "skipped") return { ...base, outcome: status };
  // A warning does not fail the drill, so it must not fail the build; nor is it a pass.
  if (severity === "warning") return { ...base, outcome: "skipped", message: `warning: ${base.message}` };
  return { ...base, outcome: status === "error" ? "error" : "failure" };
}

function stepCases({ gameDay }: Report): TestCase[] {
  const { steps = [], notes = [] } = gameDay ?? {};
  return steps.map(({ title, outcome, durationMs }, at) => ({
    name: `step: ${title}`,
    ms: outcome === "done" ? durationMs : null,
    outcome: outcome === "done" ? "passed" : outcome === "failed" ? "failure" : "skipped",
    message: outcome,
    detail: notes.flatMap(({ step, text }) => (step === at ? text : [])).join("\n"),
  }));
}

function objectiveCase(name: string, ms: number | null, objective: Objective): TestCase[] {
  if (!objective) return [];
  const outcome = OBJECTIVE_OUTCOMES[objective.status];
  const message = `${ms === null ? "untested" : formatDuration(ms)}, against ${formatDuration(objective.limitMs)}`;
  return [{ name: `objective: ${name}`, outcome, message }];
}

/** An accepted loss fails no build, and is no pass either. */
function windowCases({ window, assumptions }: Report): TestCase[] {
  const accepted = assumptions
    .filter(({ id }) => id === ACCEPTED_LOSS)
    .map(({ text }, n): TestCase => ({ name: `accepted loss ${n + 1}`, outcome: "skipped", message: text }));
  if (!window) return accepted;
  const { summary, hint } = explainWindow(window);
  const outcome = OBJECTIVE_OUTCOMES[window.objective.status];
  const open = window.losses
    .filter((loss) => loss.accepted === null)
    .map(
      (loss): TestCase => ({
        name: `loss: ${loss.name}`,
        outcome: "failure",
        message: loss.message,
        detail: describeLoss(window, loss),
      }),
    );
  return [{ name: "objective: window", outcome, message: summary, detail: hint }, ...open, ...accepted];
}

function caseElement({ name, ms, outcome, message, detail }: TestCase, classname: string): ComponentChild {
  const body = outcome !== "passed" && element(outcome, { message }, detail);
  return element("testcase", { classname, name, time: seconds(ms) }, body);
}

/** Empty attributes are left out, since HTML would write them without a value. */
function element(tag: string, attributes: object, ...children: ComponentChild[]): ComponentChild {
  return h(tag, Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== "")), children);
}

function seconds(ms: number | null | undefined): string | undefined {
  return ms === null || ms === undefined ? undefined : (ms / 1000).toFixed(3);
}
