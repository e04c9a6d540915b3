import { count, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Report, Verdict } from "../../result/report.ts";
import type { Document, Tone } from "../document.ts";
import { explainWindow } from "../window/gaps.ts";
import { joined } from "../words.ts";
import { culpritStatus, extractStatus, salvageStatus } from "./incident.ts";

export const VERDICTS: Record<Verdict, { label: string; tone: Tone }> = {
  passed: { label: "Passed", tone: "good" },
  failed: { label: "Failed", tone: "bad" },
  "objective-missed": { label: "Objective missed", tone: "warn" },
  error: { label: "Could not run", tone: "warn" },
  cancelled: { label: "Cancelled", tone: "muted" },
};

const MAY_BE_IDLE = "Either archiving has stopped, or the database has been idle.";
const ASK_PRODUCTION = "Set production: in the drill file, and each drill tells which.";
const TELL_BY_HAND =
  "To tell now, commit something in production, run SELECT pg_switch_wal(), and look at pg_stat_archiver: " +
  "if last_archived_wal moves on, archiving works. Then set archive_timeout and have a job commit something regularly, or set objectives.rpo to off.";

const NOT_IDLE =
  "Production has committed since the archive's end. That may be only autovacuum's ANALYZE, which pg_monitor cannot tell from a user's commit. Set its archive_timeout to less than the objective, and see that pg_stat_archiver moves on.";

const NO_ARCHIVE =
  "Without a WAL archive, everything since the newest backup would be lost. Check that the backup job runs. Then back up more often, archive WAL, or raise objectives.rpo.";

const KEEP_LATER_WORK =
  "To keep them, leave production running and undo only the bad transactions: pgrehearse transactions lists them, and pgrehearse salvage --xid writes the patch.";

export function statusOf(report: Report): Document["status"] {
  const { failure, verdict, kind, culprit, salvage } = report;
  const { label, tone } = VERDICTS[verdict];
  if (failure) return { label: `${label}: ${failure.code}`, tone, summary: failure.message, hint: failure.hint };
  if (kind === "tabletop") return paperStatus(report);
  if (culprit) return culpritStatus(culprit);
  if (salvage) return salvageStatus(salvage);
  if (report.extract) return extractStatus(report.extract, report);
  const { commits = 0, isLowerBound } = report.discarded ?? {};
  const left = commits > 0 && `It discards ${isLowerBound ? "at least " : ""}${count(commits, "later commit")}.`;
  const inMemory = assumes(report, "scratch-in-memory") && "The copy was restored into memory, not onto a disk.";
  const window = report.window && explainWindow(report.window);
  const hint =
    joined(
      [left && KEEP_LATER_WORK, report.rpo.objective?.status === "missed" && aboutRpo(report), window?.hint],
      " ",
    ) || undefined;
  return {
    label,
    tone,
    summary: joined([inMemory, recovered(report), left, ...misses(report), window?.summary], " "),
    hint,
  };
}

function aboutRpo(report: Report): string {
  if (report.source?.type === "dump" || assumes(report, "no-wal-archive")) return NO_ARCHIVE;
  if (report.production?.transactionsBehind) return NOT_IDLE;
  return joined([MAY_BE_IDLE, !report.production && ASK_PRODUCTION, TELL_BY_HAND], " ");
}

/** A tabletop proves nothing, so it is never shown in the colour of a pass. */
function paperStatus(report: Report): Document["status"] {
  const caveat = "Nothing was restored. Every figure is an estimate.";
  if (report.verdict !== "passed") {
    return { label: "Objective missed on paper", tone: "warn", summary: joined([...misses(report), caveat], " ") };
  }
  const statuses = [report.rto, report.rpo].flatMap(({ objective }) => objective?.status ?? []);
  const label = !statuses.includes("met")
    ? "Not judged"
    : statuses.includes("untested")
      ? "Holds in part on paper"
      : "Holds on paper";
  return { label, tone: "muted", summary: caveat };
}

function recovered({ kind, recovery, target, checks }: Report): string {
  const ran = checks.filter(({ status }) => status !== "skipped");
  const passed = ran.filter(({ status }) => status === "passed").length;
  const restored = `${recovery ? `Backup ${recovery.backup}` : "The backup"} was restored to ${target.requested}`;
  if (ran.length === 0) return `${restored}. No check examined its data.`;
  const warned = passed < ran.length ? `; ${ran.length - passed} gave a warning` : "";
  const notRun = checks.filter(({ status, type }) => status === "skipped" && type !== "integrity").length;
  const skipped = kind === "restore" && notRun > 0 ? `; ${notRun} did not run` : "";
  return `${restored}, and ${count(passed, "check")} passed${warned}${skipped}.`;
}

function misses({ rto, rpo, kind }: Report): string[] {
  const onPaper = kind === "tabletop";
  const judged = [
    [onPaper ? "Recovery would take" : "The recovery time is", rto.totalMs, rto.objective],
    [onPaper ? "The data lost could reach" : "The archive is behind by", rpo.ms, rpo.objective],
  ] as const;
  return judged.flatMap(([what, ms, objective]) =>
    objective?.status === "missed" && ms !== null
      ? `${what} ${formatDuration(ms)}, against an objective of ${formatDuration(objective.limitMs)}.`
      : [],
  );
}
