import { roundMs } from "../../core/clock.ts";
import type { Run } from "../../result/run.ts";

/** Times the parts of a replay, and reports its progress. Log text only ever feeds timings. */
export class ReplayMeter {
  private startedAt: number | undefined;
  private consistentAt: number | undefined;
  private redoneAt: number | undefined;
  private openedAt: number | undefined;
  private waitingMs = 0;

  /** `expectedBytes` is how much WAL there is to replay, as far as the listing tells. */
  constructor(
    private readonly run: Run,
    private readonly expectedBytes: number | null,
  ) {}

  noteLog(line: string): void {
    if (line.includes("consistent recovery state reached")) this.consistentAt ??= this.run.clock();
    else if (line.includes("redo done at")) this.redoneAt = this.run.clock();
    else if (line.includes("ready to accept connections")) this.openedAt = this.run.clock();
  }

  /** Replay stands still until each of the server's requests is answered. */
  async timeRequest<T>(answer: Promise<T>): Promise<T> {
    const askedAt = this.run.clock();
    this.startedAt ??= askedAt;
    return answer.finally(() => {
      this.waitingMs += this.run.clock() - askedAt;
    });
  }

  reportProgress(done: number, bytesToStop: number | null): void {
    this.run.emit({ type: "progress", phase: "replay", unit: "bytes", done, total: this.expectedBytes ?? bytesToStop });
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
