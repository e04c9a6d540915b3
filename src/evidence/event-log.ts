import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { redact } from "../core/secrets.ts";
import { FILES } from "../result/files.ts";
import type { Report } from "../result/report.ts";
import type { Run, TimedEvent } from "../result/run.ts";
import type { DrillSpec } from "../spec/drill.ts";

const PROGRESS_EVERY_MS = 5000;

/** Writes the run's events as JSON lines, each at once so that a kill loses none. Returns what ends the log. */
export function startEventLog(run: Run, drill: DrillSpec): (reports: Report[]) => void {
  const path = join(run.outDir, FILES.log);
  const logger = pino(
    { level: "debug", base: { runId: run.id, drill: drill.name }, timestamp: pino.stdTimeFunctions.isoTime },
    { write: (line) => append(path, line) },
  );
  const progressAt = new Map<string, number>();

  function record(event: TimedEvent): void {
    if (event.type === "note") {
      logger[event.level]({ type: event.type, atMs: event.atMs }, event.text);
    } else if (event.type === "progress") {
      if (event.atMs - (progressAt.get(event.phase) ?? 0) < PROGRESS_EVERY_MS) return;
      progressAt.set(event.phase, event.atMs);
      logger.debug(event, event.type);
    } else if (event.type === "check-ended") {
      const { message } = event.result;
      logger.info({ ...event, result: { ...event.result, message: message && redact(message) } }, event.type);
    } else {
      logger.info(event, event.type);
    }
  }

  logger.info({ type: "run-started", file: drill.file.path, args: process.argv.slice(2).map(redact) }, "run-started");
  run.listen(record);
  return (reports) => {
    for (const { verdict, failure, target } of reports) {
      const ended = { type: "run-ended", atMs: run.clock(), target: target.requested, verdict, failure };
      logger[verdict === "passed" ? "info" : "error"](ended, "run-ended");
    }
    logger.level = "silent";
  };
}

function append(path: string, line: string): void {
  try {
    appendFileSync(path, line, { mode: 0o600 });
  } catch {
    // A disk that the copy has filled must end as disk-full, not as a crash inside an event listener.
  }
}
