import { randomInt } from "node:crypto";
import type { DamagedBackup } from "../../backup/catalogue.ts";
import { coldBackupBefore, isCold, mustBeThawed } from "../../backup/cold.ts";
import type { Dump, DumpListing } from "../../backup/dump/dump.ts";
import { seriesOf } from "../../backup/dump/names.ts";
import { backupDamaged, DrillError, UsageError } from "../../core/errors.ts";
import { formatTime, microsOf } from "../../core/time.ts";
import { nameSome } from "../../core/units.ts";
import type { Target } from "../../spec/target.ts";
import type { PlanOptions, RecoveryPlan } from "../recovery.ts";

export interface DumpPlan extends RecoveryPlan {
  dump: Dump;
}

export function refuseTargetInWal(target: Target): void {
  if (target.kind === "lsn" || target.kind === "xid" || target.kind === "name")
    throw new UsageError(`A dump has no WAL, so "${target.requested}" cannot be reached. Give latest, or a time.`);
}

/** The newest dump, or for a time the newest before it. One that is newer and damaged is never passed over. */
export function planDump(listing: DumpListing, target: Target, { now, backup }: PlanOptions): DumpPlan {
  const { dumps, damaged, growing, incomplete } = listing;
  refuseTargetInWal(target);
  const written = target.kind === "time" ? target.time : Number.POSITIVE_INFINITY;
  const limit = target.kind === "ago" ? microsOf(now) - target.ms * 1000 : written;
  const isWanted = ({ label, takenAt }: Dump | DamagedBackup): boolean =>
    label === (backup ?? label) && (takenAt ?? 0) <= limit;
  const eligible = dumps.filter(isWanted);
  const seed = target.kind === "random" ? (target.seed ?? randomInt(2 ** 32)) : null;
  const dump = eligible[(seed ?? 0) % eligible.length];
  const skipped = damaged.find((each) => isWanted(each) && (each.takenAt ?? 0) >= (eligible[0]?.takenAt ?? 0));
  if (skipped) throw isCold(skipped) ? mustBeThawed(skipped, dump?.label) : refusalOf(skipped);
  const unpaired = dump?.schemaLabel && seed === null && newerRowsThan(dump, incomplete.filter(isWanted));
  if (unpaired)
    throw new DrillError(
      "source-unavailable",
      `${unpaired.label} has rows and no tables, and no script of tables is named like it. The older ${dump.label} was not drilled in its place.`,
      "Dump both in one run of pg_dump, or give both names the same date and time.",
    );
  if (dump) return { dump, target, seed, time: dump.takenAt, resolved: formatTime(dump.takenAt) };

  const cold = coldBackupBefore(
    damaged.filter(({ label }) => label === (backup ?? label)),
    limit,
  );
  if (cold) throw mustBeThawed(cold);
  const oldest = dumps.findLast(({ label }) => label === (backup ?? label));
  if (oldest) {
    const message = `No dump was taken before ${formatTime(limit)}: ${oldest.label} is of ${formatTime(oldest.takenAt)}.`;
    throw new DrillError("target-before-backup", message, "Choose a later target, or keep dumps for longer.");
  }
  const unfinished = growing.find(({ label }) => label === (backup ?? label));
  if (unfinished) throw stillBeingWritten(unfinished.label);
  const labels = dumps.map(({ label }) => label);
  if (labels.length > 0) throw new UsageError(`--backup: there is no dump "${backup}", only ${nameSome(labels, 10)}.`);
  const [schema, rows] = [incomplete.find(({ hasTables }) => hasTables), incomplete.find(({ hasRows }) => hasRows)];
  if (schema && rows)
    throw new DrillError(
      "source-unavailable",
      `${schema.label} has tables and no rows, and ${rows.label} rows and no tables. Together they may be a whole backup.`,
      "Dump both in one run of pg_dump. Two files are loaded together only if they are plain scripts in a folder with no whole dump, and are named alike, such as shop-schema.sql and shop-data.sql.",
    );
  throw new DrillError(
    "no-backup",
    "No dump with the database's tables and their rows was found.",
    "Check the source's path, and that the dump job runs and dumps the right database.",
  );
}

function newerRowsThan({ label, takenAt }: Dump, incomplete: DumpListing["incomplete"]): Dump | undefined {
  return incomplete.find((each) => each.hasRows && each.takenAt > takenAt && seriesOf(each.label) === seriesOf(label));
}

export function stillBeingWritten(label: string): DrillError {
  return new DrillError(
    "source-unavailable",
    `The dump ${label} was still being written.`,
    "Drill it when pg_dump has ended, or have it written under a name that ends in .tmp.",
  );
}

function refusalOf({ label, problem, isUnreadable, hint }: DamagedBackup): DrillError {
  if (!isUnreadable) return backupDamaged(`The dump ${label} is damaged: ${problem}`, hint);
  return new DrillError(
    "source-unavailable",
    `The dump ${label} cannot be opened: ${problem}`,
    "Put the dump as pg_dump wrote it into a folder, and drill that.",
  );
}
