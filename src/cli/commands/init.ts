import type { Command } from "commander";

export function defineInit(_program: Command): void {}
