import { DrillError, type FailureCode } from "../../core/errors.ts";
import { shellJoin } from "../../core/shell.ts";
import { assumes } from "../../result/assumptions.ts";
import type { CheckResult } from "../../result/check.ts";
import type { Failure, Report } from "../../result/report.ts";

type Hints = Partial<Record<FailureCode, string>>;
/** The last three write no report. */
type Command = Report["kind"] | "transactions" | "init" | "backups";
type HintContext = { kind: Command } & Partial<Pick<Report, "checks" | "assumptions" | "recovery">>;

const WHAT_IS_LEFT = "pgrehearse backups shows what can be recovered.";

const INIT_AGAIN = "Then run init again.";
const PUT_WAL_BACK =
  "If a sound copy of that WAL exists, such as in a primary's or standby's pg_wal, put it in the archive.";

function withoutWal(otherwise: string): Hints {
  const hint = `${PUT_WAL_BACK} Otherwise ${otherwise}. ${WHAT_IS_LEFT}`;
  return { "wal-gap": hint, "wal-corrupt": hint };
}

/**
 * An error's own hint is written for a drill, where production is healthy and the cure is a new backup. In an incident
 * a new backup brings nothing back, and each command has options of its own.
 */
const BY_COMMAND: Partial<Record<Command, Hints>> = {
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
  transactions: {
    ...withoutWal("list the commits on one side of it, with --from or --to"),
    "backup-damaged": `Tables are named from a backup's catalog, so give --from a point that another backup serves. ${WHAT_IS_LEFT}`,
    "target-before-backup": `Give a later --from or --to. ${WHAT_IS_LEFT}`,
    "target-not-reached": `Give an earlier --from or --to, or leave --to out to list up to the archive's end. ${WHAT_IS_LEFT}`,
    "no-backup": "Check the source in the drill file, and any other copy of the repository.",
  },
  init: {
    "wal-gap": `If pg_basebackup's WAL archive is elsewhere, name it with --wal. Otherwise put that WAL back from another copy, or take a new base backup. ${INIT_AGAIN}`,
    "wal-corrupt": `Replace that WAL from another copy, or take a new base backup. ${INIT_AGAIN}`,
    "backup-damaged": `Take a new backup, and find out what changed this one. ${INIT_AGAIN}`,
    "integrity-failed": `The damage may be in production too, though pg_amcheck finds only some kinds. Mend it there, and take a new full backup. ${INIT_AGAIN}`,
    "timeline-conflict":
      "Give --production with the primary's URL, and it says which timeline is its own. Keep other servers from archiving here.",
  },
  backups: {
    "wal-gap": PUT_WAL_BACK,
    "wal-corrupt": PUT_WAL_BACK,
    "backup-damaged": "Find out what changed it, and look in any other copy of the repository.",
  },
};

/** The drill file's keys, as one who has no such file yet gives them. */
const AS_OPTIONS_OF_INIT: [RegExp, string][] = [
  [/\bSet sandbox\.image to/g, "Give --image"],
  [/\bset sandbox\.image to/g, "give --image"],
  [/sandbox\.workDir or TMPDIR/g, "TMPDIR"],
  [/source\.wal\b/g, "--wal"],
  [/source\.stanza and source\.repo/g, "--stanza"],
  [/source\.(backups|path)\b|the source's location|the drill's database and its source's path/g, "the location"],
];
const OF_DRILL_FILE = /drill file|the drill's|\b(sandbox|source)\.[a-z]|pgrehearse (run|backups)/;
const BY_HAND = "That needs a drill file, which init cannot write yet; docs/drill-file.md shows how to write one.";
const OTHER_BACKUP = / Meanwhile --backup .* can be read\.$/;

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
  return withMirrorOffers(fitted ?? inTermsOf(context.kind, hint), context);
}

/** For a `catch` in a command that writes no report. */
export function throwWithHintFor(kind: Command): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof DrillError)) throw error;
    throw new DrillError(error.code, error.message, hintFor(error, { kind }), { cause: error });
  };
}

/** An error's own hint, less what this command has no way to do. */
function inTermsOf(kind: Command, hint: string): string {
  if (kind === "drill" || kind === "restore") return hint;
  const general = hint.replace(OTHER_BACKUP, "");
  if (kind !== "init") return general;
  const reworded = AS_OPTIONS_OF_INIT.reduce((text, [key, option]) => text.replace(key, option), general);
  return OF_DRILL_FILE.test(reworded) ? `${reworded} ${BY_HAND}` : reworded;
}

/** Another mirror comes first, since it may lose less than the other remedies. */
function withMirrorOffers(hint: string, { assumptions = [] }: Pick<HintContext, "assumptions">): string {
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
  const first = failed.find(isAboutRows) ?? failed[0];
  return traceable ? hintForBadRows(traceable, context) : first && BY_CHECK_TYPE[first.type];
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
