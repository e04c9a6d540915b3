import type { Command } from "commander";

export function defineHistory(_program: Command): void {}
