import { ACCEPTED_LOSS } from "../../result/assumptions.ts";
import type { Assumption } from "../../result/report.ts";

/** The finding's own text says what to do. */
const IN_TEXT = null;

/** What to do about each finding, by its id. The order is that of a report: what would hurt a recovery most is first. */
const ADVICE = new Map<string, string | null>(
  Object.entries({
    "scratch-in-memory": IN_TEXT,

    // Data that could not be recovered.
    "erasures-skipped": IN_TEXT,
    "drill-target-ignored": IN_TEXT,
    "production-disagrees": IN_TEXT,
    "production-unavailable": "Test it with pgrehearse doctor DRILL. It might have settled this run's failure.",
    "archiver-failing":
      "Read production's log for the cause. Until that is mended, its pg_wal grows, and that WAL would be lost with it.",
    "stray-timelines": "Switch archiving off in every copy of production, and move their files out of the repository.",
    "timeline-left-behind":
      "That is right if a recovery went back behind it. If it was a test, move its files out of the repository.",
    "archive-lagging": "If it is not there within 15 minutes, or the RPO if that is longer, the next drill fails.",
    "databases-undumped": "Add them to the dump job, unless they are backed up elsewhere or can be lost.",
    "databases-differ": "That is as it should be only if they were made or dropped after the archive's end.",
    "transactions-uncounted": "The RPO is therefore the age of the archive's end, even if production has been idle.",
    "mirror-unanswered": "If it can be reached, pgrehearse backups shows where it ends.",
    "mirror-failed": IN_TEXT,
    "mirror-chosen": IN_TEXT,
    "mirror-unproven": IN_TEXT,
    [ACCEPTED_LOSS]:
      "It no longer fails the drill. Remove it from window.accept once it is mended or has left the window.",
    "other-cluster": IN_TEXT,
    "later-hole": "Put the missing WAL back from another copy, or take a new base backup.",
    "damaged-backups": "Find out what damaged them, and do not count them in your retention.",
    "unreadable-wal": "Store those files in a form that can be read, or move them out of the archive.",
    "abandoned-timeline":
      "Name production's timeline with timeline: in the drill file. With production: there, each drill asks.",
    "other-timelines":
      "Name production's timeline with timeline: in the drill file. With production: there, each drill asks.",
    "no-wal-archive": "Archive WAL, and name the archive with source.wal in the drill file.",
    "backup-old":
      "If it is the newest, check that the backup job still runs. If the gap is intended, set tabletop.backupEvery.",
    "rpo-unmeasured": "Check pg_stat_archiver in production to see how far behind the archive is.",
    "unlogged-tables": "If their rows matter, run ALTER TABLE … SET LOGGED in production.",
    "row-security": "If rows are missing, dump without --enable-row-security, as a role with BYPASSRLS.",
    "media-deleted": "Keep old versions in the bucket for as long as you keep backups.",
    "partial-segment": "Without pgrehearse, copy that file and remove .partial from its name before you recover.",
    "bundled-wal": "Check pg_stat_archiver in production: older backups cannot be replayed past those segments.",

    // What would stop or delay a recovery.
    "configuration-absent": IN_TEXT,
    "libraries-absent":
      "Install it here and on any server that you recover to, or set sandbox.image to an image that has it.",
    "extensions-absent": IN_TEXT,
    "libraries-inferred":
      "Name production's configuration with config: in the drill file, or for drills set production: there.",
    "version-differs": "Install production's release here and where you would recover, or name it in sandbox.image.",
    "extension-files-differ": "Install production's releases here and on any server that you recover to.",
    "extensions-differ": "That is as it should be only if they were changed after the backup's newest data.",
    "libraries-differ": "Take a new base backup, or bring the files that config: names up to date.",
    "collations-differ": "Recover on production's operating system release, or allow time for REINDEX.",
    "production-unanswered": "That was not used or compared. The next drill asks again.",
    "production-silent": IN_TEXT,
    "settings-hazardous": "Remove those from the configuration before you recover without pgrehearse.",
    "collation-drift": "Recover on production's operating system release, or allow time for REINDEX.",
    "prepared-transactions": "Look at pg_prepared_xacts in production, and commit or roll back any that was abandoned.",
    "tool-not-run": "If your runbook restores with wal-g, drill that too, through a source of type command.",
    "roles-created": IN_TEXT,
    "database-created": "Take the dump with pg_dump --create.",
    "locale-substituted": "To recover on Linux, create the database with such a locale first, and restore into it.",
    "owners-elevated": "Add that step to the runbook, for a recovery outside the managed service.",
    "line-ends": "Have pg_dump write the file itself, with -f.",
    "two-scripts": "Dump tables and rows in one run of pg_dump.",
    "load-repeated": "Keep pg_dumpall --globals-only beside the dump, and take the dump with --create.",
    certificates: "Keep a copy of both where whoever recovers can get it.",
    tablespaces: "Make sure that the server you recover to has a place for each.",
    "limits-raised": "Take a new base backup. Until then, use the higher values when you recover without pgrehearse.",
    "newer-server": "To rehearse on production's version, install it or set sandbox.image.",
    "sandbox-fallback": "Run pgrehearse doctor to see why, or set sandbox.type: container to insist on the image.",
    timezone: "Install tzdata in the sandbox, or set sandbox.image to an image like production's.",

    // Why the real recovery may take longer than this one.
    "steps-skipped": "Do them in the next game day, or remove them from the runbook.",
    "steps-talked-through": "Time them on a staging system, and put the results in the runbook as estimates.",
    "size-unprojected": "Drill a backup with more data and WAL, or correct tabletop.size.",
    "replay-barely-keeps-up":
      "Add worst to targets and set objectives.rto, and back up often enough for that point to meet it.",
    "worst-unprojected": "Add worst to targets in the drill file, and each drill measures it.",

    "services-left-out": "A drill measures it: see the startup phase of the last one.",

    // Damage that would go unnoticed.
    "check-skipped": "What it guards was not examined. Check that by hand, or drill once this host has what it needs.",
    "host-lacks": IN_TEXT,
    "integrity-off": "Remove integrity: off from the drill file.",
    unverified: "Take backups with a manifest, as pg_basebackup does by default, and keep it with the backup.",
    "no-checksums": "Turn them on with pg_checksums --enable while the cluster is stopped, then take a new backup.",
    "checks-not-run": "Add latest to the targets, or take at: latest off them.",
    "no-checks": "Add checks to the drill file; pgrehearse init suggests some from your schema.",
    "no-probes": "Add an http check that does what a user does, such as logging in.",
    "login-untested":
      "Give each a password, such as ${APP_PASSWORD}, to have the restored role's password and expiry tested.",
    "service-superuser": "If production's application has a role of its own, name that.",
    "empty-checks": "If those tables should have rows, remove allowEmpty.",
    "no-heap-check": "PostgreSQL 14 and later can check it.",
    "invalid-indexes": "Rebuild them with REINDEX, or drop them, in production.",
    "sequences-behind": "Move them past their columns with setval() in production.",
    "unvalidated-constraints": "Run ALTER TABLE … VALIDATE CONSTRAINT in production.",
    "locked-relations": "Commit or roll back those transactions in production.",
    "unchecked-databases": "Finish dropping them with DROP DATABASE in production.",
    "unchecked-indexes": "Add an sql check that uses each one that matters.",
    "uncompared-indexes": "Set integrity: deep now and then, or add an sql check that uses each one that matters.",
    "uncounted-indexes":
      "Check that the functions in their conditions are truly immutable, then REINDEX them in production.",
    "unchecked-tables": "Add an sql check that reads each one that matters.",
    "outbound-unlisted": "Look for subscriptions and scheduled jobs there before you start a recovered server.",
    "drift-skipped": "The next drill will compare with this one, if this one passed.",

    // What else the repository holds.
    "repo-target-time": "Remove that option to test the repository as it is now.",
    "other-repositories":
      "Runs take the copies in turn unless the drill file names one; pgrehearse status shows when each last passed.",
    "other-databases": IN_TEXT,
    "backup-cold": "To recover a time that only they cover, thaw them and their WAL first. That can take hours.",
    "backup-empty": "Read the backup job's log to see why it failed.",
    "backup-unfinished": "If no backup is running, read the backup job's log to see why it stopped.",
    "backup-pending": "If they are still left out next time, check pg_stat_archiver in production.",
    "backup-changing": "Run this at another time than the backup and retention jobs.",
    "backup-removed": "Run this at another time than the retention job.",
    "backup-offline": "Take backups while the server is running.",
    "backup-superseded": "Expire them once you no longer need the old cluster's data.",
    "not-opened":
      "If any of them is meant to be a backup, store it as a plain folder or a tar file. Move the others elsewhere.",
    "not-a-backup": "If any of them is meant to be a backup, check the job that wrote it. Move the others elsewhere.",
    "dump-without-rows":
      "If any of them should hold rows, check the options of the job that wrote it. Move the others elsewhere.",
    "dump-time": "If you cannot lose that much, take base backups and archive WAL as well.",
    "label-search": IN_TEXT,
    "files-cloned": "To time a recovery onto another disk, point sandbox.workDir at one.",
    "restore-resumed": IN_TEXT,
    "page-cache":
      "For a time that you can rely on, drill on another machine than the one that wrote or last read the backup.",

    "runbook-no-estimate": "Add your own estimates, or time the steps with pgrehearse run --attended.",
    "runbook-no-owner": "Add Owner: to each of those steps.",
    "runbook-no-phase": "Add Phase: to each of those steps.",
  }),
);
const ORDER = [...ADVICE.keys()];

export function adviceOn({ id }: Assumption): string | null {
  return ADVICE.get(id) ?? null;
}

/** Those that the table does not know keep their order, after the rest. */
export function gravestFirst(findings: readonly Assumption[]): Assumption[] {
  const rank = ({ id }: Assumption): number => (ADVICE.has(id) ? ORDER.indexOf(id) : ORDER.length);
  return findings.toSorted((a, b) => rank(a) - rank(b));
}
