import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { type Logger, pino } from "pino";
import { redact } from "../core/secrets.ts";
import { FILES } from "../result/files.ts";
import type { Report } from "../result/report.ts";
import type { Run, TimedEvent } from "../result/run.ts";
import type { DrillSpec } from "../spec/drill.ts";

const PROGRESS_EVERY_MS = 5000;

/** The run's events as JSON lines, and PostgreSQL's log. Each line is written at once, so that a kill loses none. */
export class RunLogs {
  private readonly logger: Logger;
  private readonly progressAt = new Map<string, number>();
  private closed = false;

  /** A write that fails goes to `onFault`: a full disk must end the run as such, not crash an event listener. */
  constructor(
    private readonly run: Run,
    drill: DrillSpec,
    private readonly onFault: (error: unknown) => void,
  ) {
    this.logger = pino(
      { level: "debug", base: { runId: run.id, drill: drill.name }, timestamp: pino.stdTimeFunctions.isoTime },
      { write: (line) => this.append(FILES.log, line) },
    );
    const args = process.argv.slice(2).map(redact);
    this.logger.info({ type: "run-started", file: drill.file.path, args }, "run-started");
    run.listen((event) => this.record(event));
  }

  readonly postgres = (line: string): void => this.append(FILES.postgresLog, `${redact(line)}\n`);

  /** The logs are evidence, and must not change once the report is sealed. */
  close(reports: readonly Report[]): void {
    for (const { verdict, failure, target } of reports) {
      const ended = { type: "run-ended", atMs: this.run.clock(), target: target.requested, verdict, failure };
      this.logger[verdict === "passed" ? "info" : "error"](ended, "run-ended");
    }
    this.closed = true;
  }

  private record(event: TimedEvent): void {
    if (event.type === "note") {
      this.logger[event.level]({ type: event.type, atMs: event.atMs }, event.text);
    } else if (event.type === "progress") {
      if (event.atMs - (this.progressAt.get(event.phase) ?? 0) < PROGRESS_EVERY_MS) return;
      this.progressAt.set(event.phase, event.atMs);
      this.logger.debug(event, event.type);
    } else if (event.type === "check-ended") {
      const { message } = event.result;
      this.logger.info({ ...event, result: { ...event.result, message: message && redact(message) } }, event.type);
    } else {
      this.logger.info(event, event.type);
    }
  }

  private append(file: string, line: string): void {
    try {
      if (!this.closed) appendFileSync(join(this.run.outDir, file), line, { mode: 0o600 });
    } catch (error) {
      this.onFault(error);
    }
  }
}
