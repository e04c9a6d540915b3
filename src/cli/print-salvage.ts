import { existsSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../core/errors.ts";
import type { Drill } from "../drill/file/schema.ts";
import { escapeTerminal } from "../report/escape.ts";
import { parseXid } from "../spec/target.ts";
import { CONFLICTS_FILE, PATCH_FILE, salvage } from "../tasks/salvage/salvage.ts";
import { perform } from "./perform.ts";
import { tell } from "./terminal/tell.ts";

export async function printSalvage(
  drill: Drill,
  flags: { xid: string[]; out?: string; json?: boolean },
): Promise<void> {
  const xids = flags.xid.flatMap((written) => written.match(/[^\s,;]+/g) ?? []).map(parseXid);
  if (xids.length === 0) throw new UsageError("--xid: give at least one transaction id.");
  const [recorded] = await perform(drill, flags, async (run) => [await salvage(run, drill, { xids, announce: tell })]);
  for (const [label, name] of Object.entries({ Patch: PATCH_FILE, Conflicts: CONFLICTS_FILE })) {
    const path = join(recorded?.folder ?? "", name);
    if (existsSync(path)) (flags.json ? process.stderr : process.stdout).write(`${label}: ${escapeTerminal(path)}\n`);
  }
}
