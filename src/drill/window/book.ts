import { hash } from "node:crypto";
import { type DrillError, messageOf } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import { formatTime, type Micros, microsOf } from "../../core/time.ts";
import type { Failure } from "../../result/report.ts";
import { NOT_YET, type RecoveryWindow } from "../../result/window.ts";
import { StateOutOfReach } from "../../state/store.ts";
import {
  type BackupEntry,
  type BackupLoss,
  emptyLedger,
  type Ledger,
  type Proof,
  readLedger,
  type WalLoss,
  writeLedger,
} from "../../state/window-ledger.ts";
import { withoutReach } from "../../wal/faults.ts";
import type { Repository } from "../stages/open.ts";
import { namedMirrors } from "../turn.ts";

/** The ledger is also saved after an interruption, so it does not take the run's signal. */
const SAVE_MS = 30_000;

/** A label may be used again, as `monday` is each week, and what was found of the old backup is not true of the new. */
export function idOf(label: string, takenAt: Micros | null): string {
  return `backup:${label}${takenAt === null ? "" : `@${formatTime(takenAt).slice(0, 10)}`}`;
}

export function combineStamps(...stamps: (bigint | string)[]): string {
  return hash("sha256", stamps.join(" "), "base64url").slice(0, 16);
}

type Finding<Loss> = Omit<Loss, "code" | "message" | "foundAt">;

/** One run's hold on the ledger of the repository that it reads. */
export class LedgerBook {
  /** The labels of the backups that were restored for the window alone. */
  readonly restored = new Set<string>();
  /** The keys of what this run has read. */
  readonly read = new Set<string>();
  /** The names of the losses that this run has found, or has looked for again. */
  readonly examined = new Set<string>();
  /** By a task's key, what stopped it in this run through no fault of the repository's. */
  readonly obstacles = new Map<string, DrillError>();
  private readonly seenLosses: Map<string, Micros>;
  private readonly stamps = new Map<string, bigint>();
  private hasWarned = false;

  private constructor(
    private readonly repository: Repository,
    private readonly place: { location: string; mirrors: string[] },
    readonly ledger: Ledger,
  ) {
    this.seenLosses = new Map(Object.entries(ledger.losses).map(([name, { foundAt }]) => [name, foundAt]));
  }

  static async open(repository: Repository): Promise<LedgerBook> {
    const { drill, source, lifecycle } = repository;
    const named = [...(await namedMirrors(drill.source))];
    const location = named.find(([, { isNamed }]) => isNamed)?.[0] ?? redact(source.facts().location);
    const ledger = await readLedger(drill, location, lifecycle.watchdog.signal).catch((error) => {
      if (!(error instanceof StateOutOfReach)) throw error;
      lifecycle.run.emit({ type: "note", level: "warn", text: `${error.message} The whole window is proved anew.` });
      return emptyLedger();
    });
    return new LedgerBook(repository, { location, mirrors: named.map(([name]) => name) }, ledger);
  }

  /** Of the backups with these labels together. Each is listed once. Other checks make another proof. */
  async stampOf(labels: readonly string[], ...facts: (bigint | string)[]): Promise<string> {
    const { drill, source, lifecycle } = this.repository;
    const { watchdog } = lifecycle;
    for (const label of labels.filter((each) => !this.stamps.has(each))) {
      const listing = source.stampBackup?.(label, watchdog.signal) ?? Promise.resolve(0n);
      this.stamps.set(label, await watchdog.watch(`listing the backup ${label}`, listing));
    }
    return combineStamps(...labels.map((label) => this.stamps.get(label) as bigint), drill.integrity, ...facts);
  }

  /** What is known of a backup whose objects are as they are now. */
  entryOf(id: string, stamp: string): BackupEntry {
    const { backups } = this.ledger;
    if (backups[id]?.stamp !== stamp) {
      this.forgetProofsOf(id);
      backups[id] = { stamp, isChecked: false, isCompared: false };
    }
    return backups[id];
  }

  /** A backup without checksums whose contents are not those that were proved counts as changed. */
  noteRead(id: string, checksum?: string): void {
    const entry = this.ledger.backups[id];
    if (entry && checksum !== undefined) {
      if (entry.checksum !== undefined && entry.checksum !== checksum) this.forgetProofsOf(id);
      entry.checksum = checksum;
    }
    const now = microsOf(new Date());
    this.ledger.readings[id] = { readAt: now, triedAt: now };
    this.read.add(id);
  }

  /** For a backup that one of the run's own targets has restored and checked, without a look at our checksum. */
  noteChecked(id: string, entry: BackupEntry): void {
    entry.isChecked = true;
    if (entry.checksum === undefined) this.noteRead(id);
  }

  prove(key: string, proof: Omit<Proof, "provedAt">): void {
    this.ledger.proofs[key] = { ...proof, provedAt: microsOf(new Date()) };
  }

  /** Undefined unless it was made from the very objects that are there now. */
  proofOf(key: string, stamp: string): Proof | undefined {
    const proof = this.ledger.proofs[key];
    return proof?.stamp === stamp ? proof : undefined;
  }

  recordLoss(
    name: string,
    fault: Pick<Failure, "code" | "message">,
    loss: Finding<WalLoss> | Finding<BackupLoss>,
  ): void {
    const foundAt = this.seenLosses.get(name) ?? microsOf(new Date());
    this.ledger.losses[name] = { ...loss, code: fault.code, message: redact(withoutReach(fault.message)), foundAt };
    this.seenLosses.set(name, foundAt);
    this.examined.add(name);
    if ("backup" in loss) this.forgetProofsOf(loss.backup);
  }

  /** Why a task's part of the window has no proof. */
  whyUnproved(key: string): string {
    return this.obstacles.get(key)?.message ?? NOT_YET;
  }

  /** The loss goes if `examine` gets past it, and does not record it again. */
  async recheck(name: string, examine: () => Promise<boolean>): Promise<void> {
    if ((await examine()) && !this.examined.has(name)) delete this.ledger.losses[name];
    this.examined.add(name);
  }

  /** Whether the objects of a damaged backup have been replaced since. */
  hasChangedSince(name: string): boolean {
    const loss = this.ledger.losses[name];
    return loss !== undefined && "backup" in loss && this.ledger.backups[loss.backup]?.stamp !== loss.stamp;
  }

  forgetBackup(id: string): void {
    this.forgetProofsOf(id);
    delete this.ledger.backups[id];
    delete this.ledger.losses[id];
  }

  backupLosses(): [name: string, loss: BackupLoss][] {
    return Object.entries(this.ledger.losses).filter((entry): entry is [string, BackupLoss] => "backup" in entry[1]);
  }

  walLosses(): [name: string, loss: WalLoss][] {
    return Object.entries(this.ledger.losses).filter((entry): entry is [string, WalLoss] => "file" in entry[1]);
  }

  /** Keeps only the entries with these keys. A ledger that cannot be kept costs work, and changes no verdict. */
  async save(standing: RecoveryWindow, keys?: ReadonlySet<string>): Promise<void> {
    const { drill, lifecycle } = this.repository;
    const { ledger, place } = this;
    for (const entries of keys ? [ledger.backups, ledger.proofs, ledger.readings, ledger.losses] : [])
      for (const key of Object.keys(entries)) if (!keys?.has(key)) delete entries[key];
    ledger.standing = standing;
    const seen = new Set(this.seenLosses.keys());
    await writeLedger(drill, place, { ledger, seen }, AbortSignal.timeout(SAVE_MS)).catch((error: unknown) => {
      const text = `What is proved of the window was not recorded: ${messageOf(error)}`;
      if (!this.hasWarned) lifecycle.run.emit({ type: "note", level: "warn", text });
      this.hasWarned = true;
    });
    for (const [name, { foundAt }] of Object.entries(ledger.losses)) this.seenLosses.set(name, foundAt);
  }

  /** `id` is a backup's, or a proof's own key. */
  forgetProofsOf(id: string): void {
    const { proofs, backups } = this.ledger;
    for (const [key, proof] of Object.entries(proofs)) if (key === id || proof.backups.includes(id)) delete proofs[key];
    if (backups[id]) Object.assign(backups[id], { isChecked: false, isCompared: false });
  }
}
