import type { Command } from "commander";

export function definePostmortem(_program: Command): void {}
