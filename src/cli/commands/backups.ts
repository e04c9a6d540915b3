import type { Command } from "commander";

export function defineBackups(_program: Command): void {}
