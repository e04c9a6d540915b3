import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { roundMs } from "../../core/clock.ts";
import { redact } from "../../core/secrets.ts";
import type { Run } from "../../result/run.ts";
import type { Watchdog } from "../watchdog.ts";
import type { WalPrefetcher } from "./feed/prefetcher.ts";
import type { StopPoint } from "./stop.ts";

/** Times replay and its parts, reports its progress, and keeps PostgreSQL's log. Log text only ever feeds timings. */
export class ReplayMeter {
  private startedAt: number | undefined;
  private consistentAt: number | undefined;
  private redoneAt: number | undefined;
  private openedAt: number | undefined;
  private waitingMs = 0;
  private closed = false;

  /** `expectedBytes` is how much WAL there is to replay, as far as the listing tells. */
  constructor(
    private readonly run: Run,
    private readonly guard: Watchdog,
    private readonly survey: WalPrefetcher,
    private readonly expectedBytes: number | null,
  ) {}

  log(line: string): void {
    if (this.closed || this.guard.signal.aborted) return;
    try {
      appendFileSync(join(this.run.outDir, "postgres.log"), `${redact(line)}\n`, { mode: 0o600 });
    } catch (error) {
      this.guard.abort(error);
    }
    if (line.includes("consistent recovery state reached")) this.consistentAt ??= this.run.clock();
    else if (line.includes("redo done at")) this.redoneAt = this.run.clock();
    else if (line.includes("ready to accept connections")) this.openedAt = this.run.clock();
  }

  /** The log is evidence, and must not change once the report is sealed. */
  closeLog(): void {
    this.closed = true;
  }

  /** Replay begins with the server's first request, and stands still until each is answered. */
  async timeRequest<T>(answer: Promise<T>): Promise<T> {
    const askedAt = this.run.clock();
    if (this.startedAt === undefined) {
      this.startedAt = askedAt;
      this.run.emit({ type: "phase-ended", phase: "load" });
      this.run.emit({ type: "phase-started", phase: "replay" });
    }
    return answer.finally(() => {
      this.waitingMs += this.run.clock() - askedAt;
    });
  }

  /** The server has been given the segments before `frontier`. */
  gave(frontier: number, stop: StopPoint | undefined): void {
    const { route, backup } = this.survey;
    this.guard.touch();
    const total = this.expectedBytes ?? (stop ? Number(stop.end - backup.startLsn) : null);
    const done = Math.max(0, Number(route.geometry.startOf(frontier - 1) - backup.startLsn));
    this.run.emit({ type: "progress", phase: "replay", unit: "bytes", done, total });
  }

  /** Reports the parts of a replay that has ended in promotion. */
  reportSteps(): void {
    const steps: [string, number | undefined, number | undefined][] = [
      ["waiting for WAL", 0, this.waitingMs],
      ["reaching consistency", this.startedAt, this.consistentAt],
      ["promoting", this.redoneAt, this.openedAt],
    ];
    for (const [name, from, to] of steps) {
      if (from !== undefined && to !== undefined) {
        this.run.emit({ type: "step", phase: "replay", name, durationMs: roundMs(to - from) });
      }
    }
  }
}
