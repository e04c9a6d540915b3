import type { Command } from "commander";

export function defineDemo(_program: Command): void {}
