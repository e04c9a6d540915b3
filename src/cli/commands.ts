import type { Command } from "commander";
import { defineRun } from "./commands/run.ts";

/** In the order of `--help`. Each imports its machinery only when it runs, which keeps start-up quick. */
export const COMMANDS: ((program: Command) => void)[] = [defineRun];
