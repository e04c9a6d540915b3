import type { Command } from "commander";
import { defineBackups } from "./commands/backups.ts";
import { defineBisect } from "./commands/bisect.ts";
import { defineClean } from "./commands/clean.ts";
import { defineCompare } from "./commands/compare.ts";
import { defineDemo } from "./commands/demo.ts";
import { defineDoctor } from "./commands/doctor.ts";
import { defineHistory } from "./commands/history.ts";
import { defineInit } from "./commands/init.ts";
import { definePostmortem } from "./commands/postmortem.ts";
import { defineRestore } from "./commands/restore.ts";
import { defineRun } from "./commands/run.ts";
import { defineSalvage } from "./commands/salvage.ts";
import { defineSchedule } from "./commands/schedule.ts";
import { defineTabletop } from "./commands/tabletop.ts";
import { defineTransactions } from "./commands/transactions.ts";
import { defineVerify } from "./commands/verify.ts";

/** In the order of `--help`. Each imports its machinery only when it runs, which keeps start-up quick. */
export const COMMANDS: ((program: Command) => void)[] = [
  defineDemo,
  defineRun,
  defineInit,
  defineDoctor,
  defineBackups,
  defineRestore,
  defineTabletop,
  defineCompare,
  defineHistory,
  defineSchedule,
  defineBisect,
  defineTransactions,
  defineSalvage,
  definePostmortem,
  defineVerify,
  defineClean,
];
