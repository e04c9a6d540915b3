import type { Command } from "commander";

export function defineSalvage(_program: Command): void {}
