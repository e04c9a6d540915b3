import type { Command } from "commander";

export function defineSchedule(_program: Command): void {}
