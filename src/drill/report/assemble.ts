import { availableParallelism, hostname, totalmem, userInfo } from "node:os";
import { asDrillError, Cancelled, messageOf } from "../../core/errors.ts";
import { VERSION } from "../../core/package.ts";
import { redact } from "../../core/secrets.ts";
import { type Failure, type Report, SCHEMA_VERSION } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { verdictOf } from "../../result/verdict.ts";
import type { Drill } from "../file/schema.ts";
import { errorBudgetOf } from "./error-budget.ts";

type Derived = "schemaVersion" | "runId" | "drill" | "startedAt" | "verdict" | "runner" | "errorBudget";
type Required = "kind" | "target" | "phases" | "rto" | "rpo";
export type Findings = Pick<Report, Required> & Partial<Omit<Report, Derived>>;

/** The one place where findings become a report: it gives the verdict and takes out secrets. */
export function assembleReport(run: Run, drill: Drill, findings: Findings): Report {
  const { kind, failure = null, source = null, checks = [], outbound = [], assumptions = [], ...rest } = findings;
  const missed = [findings.rto, findings.rpo].some(({ objective }) => objective?.status === "missed");
  return {
    schemaVersion: SCHEMA_VERSION,
    runId: run.id,
    drill: drill.name,
    kind,
    startedAt: run.startedAt.toISOString(),
    verdict: failure ? verdictOf(failure.code) : missed ? "objective-missed" : "passed",
    failure: failure && { code: failure.code, message: redact(failure.message), hint: redact(failure.hint) },
    runner: describeRunner(),
    source: source && { ...source, location: redact(source.location) },
    sandbox: null,
    recovery: null,
    ...rest,
    errorBudget: errorBudgetOf(drill, findings.rto.totalMs),
    checks: checks.map((check) => ({ ...check, message: check.message && redact(check.message) })),
    outbound: outbound.map((item) => ({ ...item, name: redact(item.name), stopped: redact(item.stopped) })),
    assumptions: assumptions.map(({ id, text }) => ({ id, text: redact(text) })),
  };
}

/** Once a run is interrupted, whatever else went wrong is only a consequence. */
export function failureOf(run: Run, error: unknown): Failure {
  if (run.signal.aborted || error instanceof Cancelled) {
    const message = messageOf(run.signal.aborted ? run.signal.reason : error);
    return { code: "cancelled", message, hint: "Nothing was proved; run it again." };
  }
  const { code, message, hint } = asDrillError(error);
  if (code === "internal" && error instanceof Error) run.emit({ type: "note", level: "debug", text: `${error.stack}` });
  return { code, message, hint };
}

function describeRunner(): Report["runner"] {
  return {
    version: VERSION,
    node: process.version,
    user: userName(),
    host: hostname(),
    platform: `${process.platform}/${process.arch}`,
    cores: availableParallelism(),
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
  };
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // Pods often run under a uid that has no name.
    return `uid ${process.getuid?.()}`;
  }
}
