import { constants } from "node:os";
import { blamesBackup, Cancelled } from "../core/errors.ts";
import type { Verdict } from "./report.ts";

const STATUS_BY_RANK: [Verdict, number][] = [
  ["failed", 1],
  ["error", 4],
  ["objective-missed", 3],
];

/** The exit status for one verdict or several: an interruption, then 1, 4, 3, 0. */
export function exitStatus(verdicts: readonly Verdict[], signal: AbortSignal): number {
  if (verdicts.includes("cancelled")) return cancelledStatus(signal.reason);
  return STATUS_BY_RANK.find(([verdict]) => verdicts.includes(verdict))?.[1] ?? 0;
}

export function cancelledStatus(reason: unknown): number {
  return 128 + constants.signals[reason instanceof Cancelled ? reason.signal : "SIGINT"];
}

export function verdictOf(failureCode: string): "cancelled" | "failed" | "error" {
  if (failureCode === "cancelled") return "cancelled";
  return blamesBackup(failureCode) ? "failed" : "error";
}
