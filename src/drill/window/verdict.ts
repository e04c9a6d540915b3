import { blamesBackup } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import { describeLoss } from "../../report/window/describe.ts";
import { howToAccept } from "../../report/window/gaps.ts";
import type { Failure, Report } from "../../result/report.ts";
import { verdictOf } from "../../result/verdict.ts";
import type { RecoveryWindow } from "../../result/window.ts";
import type { WindowOutcome } from "./standing.ts";

const LOSSES_NAMED = 3;

const REMEDIES: Record<string, string> = {
  "backups-disagree":
    "Take a full backup now, since incremental ones inherit the fault, and find out how this one came by it.",
  "integrity-failed": "If later backups pass, production no longer has this damage. Otherwise mend it there.",
};
const PUT_IT_BACK = "If another copy of the repository has it, put it back; the next run then proves it again.";

/** A window can only make a verdict worse. A target's own failure stands, unless it is this machine's and the window's is not. */
export function withWindow(report: Report, { window, trouble }: WindowOutcome): Report {
  const ofWindow = trouble && { ...trouble, message: redact(`The window was not proved: ${trouble.message}`) };
  const failures = [report.failure, damageIn(window), ofWindow].flatMap((each) => each ?? []);
  const failure = failures.find(({ code }) => blamesBackup(code)) ?? failures[0];
  if (failure) return { ...report, window, verdict: verdictOf(failure.code), failure };
  return { ...report, window, verdict: window.objective.status === "met" ? report.verdict : "objective-missed" };
}

export function damageIn(window: RecoveryWindow): Failure | null {
  const open = window.losses.filter(({ code, accepted }) => code !== null && accepted === null);
  const [newest] = open;
  if (!newest?.code) return null;
  const more = open.length > LOSSES_NAMED ? [`The report lists ${open.length - LOSSES_NAMED} more.`] : [];
  const described = open.slice(0, LOSSES_NAMED).map((loss) => `${loss.message} ${describeLoss(window, loss)}`);
  return {
    code: newest.code,
    message: [...described, ...more].join(" "),
    hint: `${REMEDIES[newest.code] ?? PUT_IT_BACK} ${howToAccept(newest.name)}`,
  };
}
