import type { FailureCode } from "../../core/errors.ts";
import { shellJoin } from "../../core/shell.ts";
import { assumes } from "../../result/assumptions.ts";
import type { CheckResult } from "../../result/check.ts";
import type { Failure, Report } from "../../result/report.ts";

type Hints = Partial<Record<FailureCode, string>>;
type HintContext = Pick<Report, "kind"> & Partial<Pick<Report, "checks" | "assumptions" | "recovery">>;

const WHAT_IS_LEFT = "pgrehearse backups shows what can be recovered.";

function withoutWal(otherwise: string): Hints {
  const hint = `If a sound copy of that WAL exists, such as in a primary's or standby's pg_wal, put it in the archive. Otherwise ${otherwise}. ${WHAT_IS_LEFT}`;
  return { "wal-gap": hint, "wal-corrupt": hint };
}

/**
 * An error's own hint is written for a drill, where production is healthy and the cure is a new backup. In an incident
 * a new backup brings nothing back, and each command has options of its own.
 */
const BY_COMMAND: Partial<Record<Report["kind"], Hints>> = {
  restore: {
    ...withoutWal("restore to an earlier --target, which loses the commits after it"),
    "backup-damaged":
      "Restore into an empty folder, with --backup LABEL, an older backup that does not build on the damaged one; pgrehearse backups lists them.",
    "integrity-failed":
      "Do not send traffic to this copy yet. If only indexes are damaged, REINDEX them. Otherwise restore an older full backup into another folder, with --backup LABEL.",
    "target-before-backup": `Choose a later --target. ${WHAT_IS_LEFT}`,
    "no-backup": "Check the source in the drill file, and any other copy of the repository.",
    "disk-full": "Free some space, or give --to a folder on a larger disk.",
  },
  extract: {
    ...withoutWal("choose a --target before it, or after a later backup"),
    "backup-damaged": `Choose a --target that another backup serves. ${WHAT_IS_LEFT}`,
    "target-before-backup": `Choose a later --target. ${WHAT_IS_LEFT}`,
  },
  bisect: {
    ...withoutWal("search on one side of it, with --from or --to"),
    "backup-damaged": `Give --from a point that another backup serves. ${WHAT_IS_LEFT}`,
    "target-before-backup": `Choose a later --to. ${WHAT_IS_LEFT}`,
  },
  salvage: {
    ...withoutWal("no patch can be made, but pgrehearse extract may still get the old rows"),
    "backup-damaged":
      "To get the old rows from an older backup that does not build on the damaged one, use pgrehearse restore with --backup LABEL and --target before-xid:N.",
    "integrity-failed":
      "The copy is damaged, so do not apply a patch that was made from it. Run pg_amcheck on the same tables in production.",
    "target-before-backup": `No backup in this repository still holds the rows as they were. Look for an older one elsewhere. ${WHAT_IS_LEFT}`,
  },
};

/** For checks whose failure is not one transaction's doing, so that bisect has nothing to find. */
const BY_CHECK_TYPE: Record<string, string> = {
  freshness:
    "See whether production is still writing to that table, and whether pg_stat_archiver shows WAL being archived.",
  media: "Look for the named objects in the store, and in its old versions or backups.",
  erased: "Erase those people again before anyone uses the data.",
  reconcile: "Look up the named keys in both systems to see which one is wrong.",
  drift:
    "If nobody meant to make that change, look for it in production's recent migrations and jobs, and in the options of a dump.",
  command: "Read what the command printed, to see whether the data or the command is at fault.",
  http: "Read the answer and the service's output with keepOutput: true, or open the application with pgrehearse run --keep.",
  queue: "See whether production's worker is still running, and settle what it would send again.",
};

/** What the person who ran this command can do about its failure. */
export function hintFor({ code, hint }: Failure, context: HintContext): string {
  const fitted = code === "check-failed" ? hintForChecks(context) : BY_COMMAND[context.kind]?.[code as FailureCode];
  return withMirrorOffers(fitted ?? hint, context);
}

/** Another mirror comes first, since it may lose less than the other remedies. */
export function withMirrorOffers(hint: string, { assumptions = [] }: Pick<HintContext, "assumptions">): string {
  const offers = assumptions.find(({ id }) => id === "mirror-offers");
  return offers ? `${offers.text} ${hint}` : hint;
}

function hintForChecks(context: HintContext): string | undefined {
  const unmet = (context.checks ?? []).filter(
    ({ severity, status }) => severity === "error" && status !== "passed" && status !== "skipped",
  );
  const isAboutRows = ({ status, type }: CheckResult): boolean =>
    status === "failed" && type !== "command" && type !== "http";
  if (!unmet.some(isAboutRows) && assumes(context, "libraries-absent", "extensions-absent"))
    return "The sandbox lacks a library that this cluster uses, which may be the cause. Install it, or set sandbox.image to an image that has it.";
  const failed = unmet.filter(({ status }) => status === "failed");
  const traceable = failed.find(({ type }) => !Object.hasOwn(BY_CHECK_TYPE, type));
  return traceable ? hintForBadRows(traceable, context) : failed[0] && BY_CHECK_TYPE[failed[0].type];
}

function hintForBadRows({ name }: CheckResult, { kind, recovery }: HintContext): string {
  const bisect = shellJoin(["pgrehearse", "bisect", "DRILL", "--check", name]);
  if (kind === "salvage")
    return "The check still fails once the patch is applied. Read conflicts.csv, and use pgrehearse transactions to look for more transactions to give to --xid.";
  if (recovery?.dumpTakenAt)
    return "The same rows are probably wrong in production. To see when they were still right, drill an older dump with --backup LABEL.";
  if (kind === "restore")
    return `The data was already wrong at this target. Correct the rows in the copy, or restore to before the transaction that this finds: ${bisect}`;
  return `The same rows are probably wrong in production. To find the transaction that did it, run: ${bisect}`;
}
