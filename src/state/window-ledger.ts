import * as z from "zod";
import { ifThrown } from "../core/errors.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { type RecoveryWindow, windowSchema } from "../result/window.ts";
import { readState, StateOutOfReach, writeState } from "./store.ts";

const DOCUMENT = "window";

const micros = z.number();
const lsn = z.string().regex(/^\d+$/);
const stamp = z.string();

/** Enough of a backup to keep its place in the window once it has gone cold, and can no longer be described. */
const describedSchema = z.object({
  label: z.string(),
  kind: z.enum(["full", "differential", "incremental"]),
  buildsOn: z.array(z.string()).optional(),
  timeline: z.number(),
  endTimeline: z.number().optional(),
  startLsn: lsn,
  startSegment: z.string(),
  endLsn: lsn.nullable(),
  bundlesWal: z.boolean().optional(),
  startedBy: micros,
  endedBy: micros.nullable(),
  storedAt: micros.optional(),
});

const backupSchema = z.object({
  /** Of the names, sizes and times of its objects, and of those that it builds on. */
  stamp,
  isChecked: z.boolean(),
  /** An earlier backup, replayed to its end, had the same data. */
  isCompared: z.boolean(),
  /** Of its contents, where it carries no checksums of its own. */
  checksum: z.string().optional(),
  described: describedSchema.optional(),
});

const proofSchema = z.object({
  /** Of every object that was read. */
  stamp,
  backups: z.array(z.string()),
  provedAt: micros,
  /** Null if damaged WAL leaves the backup no point at all. */
  reachedAt: micros.nullable(),
  /** If it went to the end of its timeline: that file, which must never go missing. */
  lastFile: z.string().optional(),
});

const finding = z.object({ code: z.string(), message: z.string(), foundAt: micros });

const walLossSchema = finding.extend({
  file: z.string(),
  /** The backup on whose way it lies. That tells its cluster, since two can have files of one name. */
  foundFrom: z.string().optional(),
  /** The end of the last sound record before it, and the server's clock then. */
  lastLsn: lsn.nullable(),
  lastTime: micros.nullable(),
});

const backupLossSchema = finding.extend({
  backup: z.string(),
  stamp,
  /** Otherwise the fault may lie in its WAL or its `partner`, and what it restores is only in doubt. */
  isRuledOut: z.boolean(),
  /** It is mended once it passes the checks at this point; without one, at its own end. */
  stop: z.object({ timeline: z.number(), lsn }).optional(),
  /** Instead, it is mended once it agrees with this other backup. */
  partner: z.string().optional(),
});

const ledgerSchema = z.object({
  backups: z.record(z.string(), backupSchema),
  proofs: z.record(z.string(), proofSchema),
  /** When each backup, and the WAL that follows it, was last read; and last asked for, which is later if it is cold. */
  readings: z.record(z.string(), z.object({ readAt: micros, triedAt: micros })),
  losses: z.record(z.string(), z.union([walLossSchema, backupLossSchema])),
  /** As the last run left it. */
  standing: windowSchema.nullable(),
});

/** By the repository's location: each mirror is proved by itself. */
const documentSchema = z.array(z.object({ location: z.string(), ledger: ledgerSchema }));

/** What has been proved of one repository's recovery window, from which objects, and what is damaged. */
export type Ledger = z.infer<typeof ledgerSchema>;
export type BackupEntry = z.infer<typeof backupSchema>;
export type Proof = z.infer<typeof proofSchema>;
export type WalLoss = z.infer<typeof walLossSchema>;
export type BackupLoss = z.infer<typeof backupLossSchema>;

export function emptyLedger(): Ledger {
  return { backups: {}, proofs: {}, readings: {}, losses: {}, standing: null };
}

export async function readLedger(drill: KeptDrill, location: string, signal: AbortSignal): Promise<Ledger> {
  const all = await readState(drill, DOCUMENT, documentSchema, signal);
  return all?.find((each) => each.location === location)?.ledger ?? emptyLedger();
}

/** Each mirror's window as its last run left it. */
export async function readWindows(
  drill: KeptDrill,
  signal: AbortSignal,
): Promise<{ location: string; window: RecoveryWindow }[]> {
  const all = (await readState(drill, DOCUMENT, documentSchema, signal)) ?? [];
  return all.flatMap(({ location, ledger: { standing } }) => (standing ? [{ location, window: standing }] : []));
}

/**
 * Replaces one mirror's ledger, and forgets the mirrors that are no longer named. A loss that is stored and is not
 * among the `seen` was found meanwhile by another runner, and is added to `ledger`.
 */
export async function writeLedger(
  drill: KeptDrill,
  { location, mirrors }: { location: string; mirrors: string[] },
  { ledger, seen }: { ledger: Ledger; seen: ReadonlySet<string> },
  signal: AbortSignal,
): Promise<void> {
  const stored = (await readState(drill, DOCUMENT, documentSchema, signal).catch(ifThrown(StateOutOfReach, []))) ?? [];
  for (const [name, loss] of Object.entries(stored.find((each) => each.location === location)?.ledger.losses ?? {}))
    if (!seen.has(name)) ledger.losses[name] ??= loss;
  const others = stored.filter((each) => each.location !== location && mirrors.includes(each.location));
  await writeState(drill, DOCUMENT, [...others, { location, ledger }], signal);
}
