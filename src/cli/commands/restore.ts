import type { Command } from "commander";

export function defineRestore(_program: Command): void {}
