import type { Command } from "commander";

export function defineVerify(_program: Command): void {}
