import type { Command } from "commander";

export function defineRun(_program: Command): void {}
