import type { Command } from "commander";

export function defineTransactions(_program: Command): void {}
