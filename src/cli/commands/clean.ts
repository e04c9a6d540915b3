import type { Command } from "commander";
import { DrillError, ifThrown } from "../../core/errors.ts";
import { loadOfflineDrill } from "../../drill/file/load.ts";
import { sweepDrafts } from "../../evidence/drafts.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { sweepContainers } from "../../sandbox/engine.ts";
import { defaultScratch } from "../../sandbox/scratch.ts";
import { sweepWorkspaces } from "../../sandbox/workspace.ts";

export function define(command: Command): void {
  command
    .argument("[drill...]", "also clean the sandbox.workDir of these drill files")
    .addHelpText("after", "\nExample:\n  pgrehearse clean drill.yaml")
    .action(clean);
}

async function clean(paths: readonly string[]): Promise<void> {
  const drills = await Promise.all(paths.map((path) => loadOfflineDrill(path)));
  const parents = new Set([defaultScratch(), ...drills.flatMap(({ sandbox }) => sandbox.workDir ?? [])]);
  // Where no engine answers, no run has left a container.
  const containers = await sweepContainers().catch(ifThrown(DrillError, []));
  const folders = await Promise.all([...parents].map((parent) => sweepWorkspaces(parent)));
  const drafts = await sweepDrafts();
  const removed = [...containers.map((id) => `container ${id}`), ...folders.flat(), ...drafts.removed];
  const lines = [...removed.map((what) => `Removed ${what}`), ...drafts.kept.map(({ text }) => text)];
  process.stdout.write(lines.map((line) => `${escapeTerminal(line)}\n`).join("") || "Nothing was left behind.\n");
}
