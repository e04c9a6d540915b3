import pg from "pg";
import { startStopwatch } from "../../core/clock.ts";
import { codeOf, type DrillError, UsageError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { redact } from "../../core/secrets.ts";
import { formatDuration } from "../../core/units.ts";
import { listDatabases, openAnywhere } from "../../postgres/catalog/databases.ts";
import { LookupError, unknownName } from "../../postgres/catalog/tables.ts";
import { lossOf, ServerLost } from "../../postgres/lost-server.ts";
import { describeError, isBarredByRecovery, machineFault } from "../../postgres/query-errors.ts";
import { SqlSession, type SqlSessionOptions } from "../../postgres/sql-session.ts";
import type { CheckResult } from "../../result/check.ts";
import type { Run } from "../../result/run.ts";
import { type CheckContext, CheckError, type CheckedCopy, type CheckFinding, NeedsPromotion } from "../check.ts";

/** A declared check, a queue's count or a repeated erasure, ready to run. */
export interface CheckRequest extends Pick<CheckResult, "name" | "type" | "severity"> {
  database: string;
  timeout: number;
  allowEmpty?: boolean;
  examine(context: CheckContext): Promise<CheckFinding>;
}

export interface CheckOutcome extends Pick<CheckFinding, "isolation"> {
  result: CheckResult;
  /** Set when this machine, not the data, kept it from being answered. */
  fault?: DrillError;
  needsPromotion?: boolean;
  /** It was skipped for that reason. */
  lacksStore?: boolean;
}

/** Runs in a transaction of its own and within the time limit. Only an interruption, `onQueryError` or a bug of ours throws. */
export async function runCheck(
  run: Run,
  copy: CheckedCopy,
  request: CheckRequest,
  options: Pick<SqlSessionOptions, "snapshot" | "writable"> = {},
): Promise<CheckOutcome> {
  const { name, type, severity, database, timeout } = request;
  const clock = startStopwatch();
  const resultOf = (status: CheckResult["status"], finding: Partial<CheckFinding>): CheckResult => {
    const { examined = null, violations = null, value = null, message, samples = [], counts = {} } = finding;
    const found = { examined, violations, value, samples, counts, message: message ? redact(message) : null };
    return { name, type, database, status, severity, durationMs: clock(), ...found };
  };
  const controller = new AbortController();
  const { signal } = controller;
  const stop = (): void => controller.abort();
  const timer = setTimeout(stop, timeout);
  run.signal.addEventListener("abort", stop);
  try {
    run.signal.throwIfAborted();
    const finding = await withScope((scope) => {
      const begin = (): Promise<SqlSession> =>
        SqlSession.open(scope, copy.server, database, {
          ...options,
          signal,
          timeoutMs: timeout,
          endsOnError: copy.server.onQueryError !== undefined,
        });
      return request.examine({ ...copy, run, scope, database, signal, begin });
    });
    if (finding.isSkipped) return { result: resultOf("skipped", finding) };
    if (finding.violations > 0) return { result: resultOf("failed", finding) };
    if (finding.examined !== 0 || request.allowEmpty) {
      return { result: resultOf("passed", finding), isolation: finding.isolation };
    }
    const message = `${finding.message ?? "It found no rows to examine, so it proves nothing."} Set allowEmpty: true if that is expected.`;
    return { result: resultOf("empty", { ...finding, message }) };
  } catch (error) {
    run.signal.throwIfAborted();
    const isLate = signal.aborted;
    const loss = await lossBehind(error, database, copy);
    if (loss) return { result: resultOf("error", { message: loss.message }), fault: loss };
    const { message, ...cause } = isLate
      ? { message: `It did not finish within its timeout of ${formatDuration(timeout)}.` }
      : await diagnose(error, database, copy, run.signal);
    return { result: resultOf("error", { message }), ...cause };
  } finally {
    clearTimeout(timer);
    run.signal.removeEventListener("abort", stop);
  }
}

/** An error that the server itself gave about the query stands, whatever has become of the server since. */
async function lossBehind(error: unknown, database: string, { server }: CheckedCopy): Promise<ServerLost | null> {
  if (error instanceof ServerLost) return error;
  const isAnswer = isAboutTheCheck(error) || (error instanceof pg.DatabaseError && !machineFault(error, database));
  return isAnswer ? null : lossOf(server, database);
}

function isAboutTheCheck(error: unknown): error is Error {
  return error instanceof CheckError || error instanceof LookupError || error instanceof UsageError;
}

async function diagnose(
  error: unknown,
  database: string,
  { server }: CheckedCopy,
  signal: AbortSignal,
): Promise<Omit<CheckOutcome, "result"> & { message: string }> {
  if (isAboutTheCheck(error)) {
    return { message: error.message, needsPromotion: error instanceof NeedsPromotion };
  }
  const fault = machineFault(error, database);
  if (fault) return { message: fault.message, fault };
  if (!(error instanceof pg.DatabaseError)) throw error;
  if (codeOf(error) === "3D000") {
    const all = await withScope(async (scope) => listDatabases(await openAnywhere(scope, server, [], { signal })));
    const names = all.map(({ name }) => name);
    return { message: unknownName(`There is no database "${database}"`, database, names).message };
  }
  const needsPromotion = server.paused && isBarredByRecovery(error);
  if (!needsPromotion) server.onQueryError?.(error);
  return { message: `The query failed: ${describeError(error)}.`, needsPromotion };
}
