import { setTimeout as sleep } from "node:timers/promises";
import { shellJoin } from "../core/shell.ts";
import type { Drill } from "../drill/file/schema.ts";
import { acquireDrillLock } from "../drill/lock.ts";
import { runDrill } from "../drill/run.ts";
import type { Job, PublishedReport } from "../drill/stages/publish.ts";
import { escapeTerminal } from "../report/escape.ts";
import type { Report } from "../result/report.ts";
import { interruption } from "./interruption.ts";
import { recordWithProgress, type Showing } from "./perform.ts";
import { tell } from "./terminal/tell.ts";

export interface RehearsalFlags {
  backup?: string;
  keep?: boolean;
  attended?: boolean;
  json?: boolean;
}

/** Runs one drill once no other run of its file is going. The wait is outside the measured time. */
export async function rehearse(drill: Drill, flags: RehearsalFlags, showing: Showing): Promise<PublishedReport[]> {
  const attendant = flags.attended ? (await import("./terminal/attendant.ts")).attend(drill) : undefined;
  let endTurn = (): void => {};
  let psql: string[] | undefined;

  const ready = async (): Promise<void> => {
    const onWait = (): void => tell(`${drill.name}: waiting for another run of ${drill.file.path} to end`);
    endTurn = await acquireDrillLock(drill.file.path, interruption, onWait);
  };
  const job: Job = (run, publish) => {
    const hold = async (reports: Report[], command: string[]): Promise<void> => {
      psql = command;
      await publish(reports);
      // A copy left up for inspection must not keep tonight's scheduled run waiting.
      endTurn();
      while (!interruption.aborted) await sleep(60_000, undefined, { signal: interruption }).catch(() => {});
    };
    return runDrill(run, drill, { backup: flags.backup, attendant, hold: flags.keep ? hold : undefined });
  };
  const show = (recorded: PublishedReport[]): void => {
    showing.show?.(recorded);
    if (!psql) return;
    const advice = `The copy is up until you interrupt this command. To connect:\n  ${escapeTerminal(shellJoin(psql))}`;
    (flags.json ? process.stderr : process.stdout).write(`\n${advice}\n`);
  };
  return recordWithProgress(drill, { ...showing, ready, show }, job).finally(() => endTurn());
}
