import { join } from "node:path";
import { checksumFile } from "../../backup/unpack/checksum-file.ts";
import { checkIntegrity } from "../../checks/integrity/integrity.ts";
import { failureOf } from "../../checks/run/failure.ts";
import { DrillError, type FailureCode } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import type { Server } from "../../postgres/server.ts";
import type { FetchedBackup, LoadedBackup, Recovery, RecoveryTypes, RestoreRequest } from "../../recovery/recovery.ts";
import type { Watchdog } from "../../recovery/watchdog.ts";
import type { Failure } from "../../result/report.ts";
import type { Run } from "../../result/run.ts";
import { DiskStorage } from "../../storage/disk.ts";
import { RestoreSite } from "../restore-site.ts";
import { CLAIMS } from "../stages/claims.ts";
import { refuteRestore } from "../stages/judge.ts";
import type { Repository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { combineStamps, type LedgerBook } from "./book.ts";

/** The failures that show a backup or its WAL to be bad, whatever the target was. */
const DAMAGE: readonly string[] = ["backup-damaged", "wal-gap", "wal-corrupt", "replay-failed", "integrity-failed"];

export function isDamage(fault: unknown): fault is Failure & { code: FailureCode } {
  return DAMAGE.includes((fault as Failure | null | undefined)?.code ?? "");
}

/** A backup, by its name in the ledger and its label, and where to take it. */
export interface Visit<T extends RecoveryTypes> {
  id: string;
  label: string;
  plan: T["plan"];
}

/** Restores and reads backups for the window, one at a time, so that there is never more than one copy on disk. */
export class Examiner<T extends RecoveryTypes> {
  /** Says nothing of each check and restore, which would read as the drill's own. */
  readonly run: Run;

  constructor(
    private readonly repository: Repository<Recovery<T>>,
    private readonly book: LedgerBook,
  ) {
    const { run, watchdog } = repository.lifecycle;
    const isShown: (event: Parameters<Run["emit"]>[0]) => boolean = (event) =>
      event.type === "progress" || (event.type === "note" && event.level !== "info");
    this.run = { ...run, signal: watchdog.signal, emit: (event) => isShown(event) && run.emit(event) };
  }

  /** Promotes the copy at the plan's target, proves that it stands there, and lends it to `use`. */
  restore<R>(visit: Visit<T>, use: (recovered: T["server"]) => Promise<R>): Promise<R> {
    const { recovery, lifecycle } = this.repository;
    const { plan, label } = visit;
    this.tell(`restoring ${label} to ${plan.target.requested}`);
    return this.onSite(async (site) => {
      const loaded = await site.restore((request) => this.fetch(visit, request)).catch(this.countingIfDamaged(label));
      this.book.restored.add(label);
      const recovered = await loaded.copy.promote(loaded.stopOf(0)).catch((error: unknown) => {
        throw loaded.faultOf(plan) ?? error;
      });
      const { evidence } = recovery.describe({ plan, loaded, recovered });
      raise(refuteRestore({ ...evidence, isolation: site.observe().sandbox?.isolation ?? undefined }));
      return site.examine(recovered, () => lifecycle.watchdog.race(use(recovered)));
    });
  }

  /** Reads and verifies every object of a backup, and starts no server. */
  async read(visit: Visit<T>): Promise<void> {
    this.tell(`reading ${visit.label} again`);
    await this.onSite((site) => site.fetch((request) => this.fetch(visit, request)));
  }

  /** The built-in checks. The drill's own are about today's schema and data, so an old point owes them nothing. */
  async check(server: Server): Promise<void> {
    const { outcomes, databases } = await checkIntegrity(this.run, this.repository.drill, { server });
    const checks = outcomes.map(({ result }) => result);
    const failure = failureOf(outcomes);
    raise(CLAIMS.examination.refute({ declared: [], checks, commandSandboxes: new Map(), databases, failure }));
  }

  /** Whether one of the run's own targets was reached and passed the built-in checks. */
  hasProved({ plan, loaded, recovered, verified, sandbox }: TargetResult<T>): boolean {
    if (!plan || !recovered || !verified) return false;
    const { evidence } = this.repository.recovery.describe({ plan, loaded, recovered });
    const builtIn = verified.checks.filter(({ type }) => type === "integrity");
    const examination = { ...verified, declared: [], checks: builtIn, failure: null };
    const isolation = sandbox?.isolation ?? undefined;
    return !refuteRestore({ ...evidence, isolation }) && !CLAIMS.examination.refute(examination);
  }

  tell(text: string): void {
    this.repository.lifecycle.run.emit({ type: "note", level: "info", text: `window: ${text}` });
  }

  private countingIfDamaged(label: string): (error: unknown) => never {
    return (error) => {
      if (isDamage(error)) this.book.restored.add(label);
      throw error;
    };
  }

  private async fetch({ id, plan }: Visit<T>, request: RestoreRequest): Promise<FetchedBackup<LoadedBackup<T>>> {
    const { recovery, lifecycle } = this.repository;
    const fetched = await recovery.fetch([plan], { ...request, run: this.run });
    const { unverified } = fetched;
    this.book.noteRead(id, unverified.length > 0 ? await checksumOf(unverified, lifecycle.watchdog) : undefined);
    return fetched;
  }

  private async onSite<R>(work: (site: RestoreSite) => Promise<R>): Promise<R> {
    const site = await RestoreSite.create(this.repository);
    try {
      return await work(site);
    } finally {
      await site.discard();
    }
  }
}

function raise(failure: Failure | null): void {
  if (failure) throw new DrillError(failure.code as FailureCode, failure.message, failure.hint);
}

/** Of the names and contents of files, and of all that is in folders. */
async function checksumOf(paths: readonly string[], watchdog: Watchdog): Promise<string> {
  const { signal } = watchdog;
  const reader = { signal, onRead: () => watchdog.touch() };
  const sums: string[] = [];
  for (const root of paths) {
    const storage = new DiskStorage(root);
    const files = (await storage.stat("", signal)) ? [""] : [];
    if (files.length === 0 && (await storage.list("", signal)))
      for await (const page of storage.walkNames("", signal))
        files.push(...page.filter(({ kind }) => kind === "file").map(({ path }) => path));
    const summing = inParallel(files.sort(), 4, signal, async (path) => {
      const { size, checksum } = await checksumFile(join(root, path), "CRC32C", reader);
      return `${path} ${size} ${checksum}`;
    });
    sums.push(combineStamps((await watchdog.watch("reading the backup", summing)).join()));
  }
  return combineStamps(...sums);
}
