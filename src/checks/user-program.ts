import { access } from "node:fs/promises";
import { basename } from "node:path";
import { type DrillError, sandboxUnavailable, UsageError, unreadableInput } from "../core/errors.ts";

/** The working folder of a command or a service that has `files`. */
export const FILES = "/pgrehearse/files";
export const NOT_RUNNABLE = [126, 127];
/** How a program ends that something else has stopped, such as the kernel when memory runs out. */
const KILLED_BY: Record<number, string> = { 137: "SIGKILL", 143: "SIGTERM" };

export async function requireFiles(owner: string, files: readonly string[]): Promise<void> {
  if (new Set(files.map((file) => basename(file))).size < files.length) {
    throw new UsageError(`Two files of ${owner} have the same name.`);
  }
  for (const file of files) {
    await access(file).catch((error) => Promise.reject(unreadableInput(file, error)));
  }
}

export function placeFiles(files: readonly string[]): { from: string; to: string }[] {
  return files.map((from) => ({ from, to: `${FILES}/${basename(from)}` }));
}

export function killedByMachine(subject: string, status: number): DrillError | null {
  if (!(status in KILLED_BY)) return null;
  return sandboxUnavailable(
    `${subject}, or its sandbox, was killed by ${KILLED_BY[status]}.`,
    "The machine may have run out of memory. This says nothing about the backup.",
  );
}
