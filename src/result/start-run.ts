import { randomBytes } from "node:crypto";
import { startStopwatch } from "../core/clock.ts";
import { redact } from "../core/secrets.ts";
import type { Run, RunEvent, TimedEvent } from "./run.ts";

export interface TimedRun extends Run {
  emit(event: RunEvent): void;
}

/** Sorts by time, is unique across machines, and is safe as a folder name. */
export function newRunId(at: Date = new Date()): string {
  return `${at.toISOString().replace(/[-:.]/g, "")}-${randomBytes(4).toString("hex")}`;
}

export function startRun(id: string, outDir: string, signal: AbortSignal): TimedRun {
  const clock = startStopwatch();
  const listeners: ((event: TimedEvent) => void)[] = [];
  return {
    id,
    startedAt: new Date(),
    clock,
    signal,
    outDir,
    emit(event) {
      const safe = event.type === "note" ? { ...event, text: redact(event.text) } : event;
      const timed = { ...safe, atMs: clock() };
      for (const listener of listeners) listener(timed);
    },
    listen: (listener) => void listeners.push(listener),
  };
}
