import type { Command } from "commander";

export function defineBisect(_program: Command): void {}
