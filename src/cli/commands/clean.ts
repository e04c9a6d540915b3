import type { Command } from "commander";

export function defineClean(_program: Command): void {}
