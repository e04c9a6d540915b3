import type { DamagedBackup } from "../../backup/catalogue.ts";
import type { Dump } from "../../backup/dump/dump.ts";
import { formatTime, type Micros, microsOf } from "../../core/time.ts";
import type { Logical, LogicalRecovery } from "../../recovery/logical/recovery.ts";
import type { Failure } from "../../result/report.ts";
import { TOO_FAR } from "../../result/window.ts";
import type { BackupEntry } from "../../state/window-ledger.ts";
import type { Repository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { idOf, type LedgerBook } from "./book.ts";
import { Examiner, isDamage, type Visit } from "./examine.ts";
import type { Span, Survey, WindowProver } from "./survey.ts";

/** Proves how far back loadable dumps go. Each stands for the times until the next one was taken. */
export class DumpWindow implements WindowProver {
  private readonly examiner: Examiner<Logical>;

  constructor(
    private readonly repository: Repository<LogicalRecovery>,
    private readonly book: LedgerBook,
    private readonly start: Micros,
  ) {
    this.examiner = new Examiner(repository, book);
  }

  async learnFrom(result: TargetResult<Logical>): Promise<void> {
    const { plan, verified } = result;
    if (!plan) return;
    const failure = [result.failure, verified?.failure].find(isDamage);
    if (failure) return this.blame(plan.dump, failure);
    if (!this.examiner.hasProved(result)) return;
    this.book.noteChecked(nameOf(plan.dump), await this.entryOf(plan.dump));
    await this.enter(plan.dump);
  }

  async survey(): Promise<Survey> {
    const { book, start } = this;
    const { dumps, damaged } = this.repository.recovery.own;
    const now = microsOf(new Date());
    const timeOf = ({ takenAt }: Dump | DamagedBackup): Micros => takenAt ?? now;
    const listed = [...dumps, ...damaged].sort((a, b) => timeOf(a) - timeOf(b));
    const needed = listed.slice(
      Math.max(
        0,
        listed.findLastIndex((each) => timeOf(each) <= start),
      ),
    );
    const spans: Span[] = [{ from: 0, to: Number.POSITIVE_INFINITY, state: "unproved", why: TOO_FAR }];
    const survey: Survey = {
      spans,
      losses: [],
      backups: [],
      proofs: [],
      rechecks: [],
      readings: [[]],
      keys: new Set(),
    };
    for (const dump of needed) {
      const key = nameOf(dump);
      const served = { from: Math.min(timeOf(dump), now), to: Number.POSITIVE_INFINITY, backup: dump.label };
      survey.keys.add(key);
      survey.backups.push(dump.label);
      if ("problem" in dump) {
        spans.push(this.spanOfUnreadable(dump, served, survey));
        continue;
      }
      const loss = book.ledger.losses[key];
      const proof = book.proofOf(key, (await this.entryOf(dump)).stamp);
      if (loss) {
        spans.push({ ...served, state: "lost", loss: key });
        survey.losses.push({ ...loss, name: key });
        survey.rechecks.push({ key, run: () => book.recheck(key, () => this.load(dump)) });
      } else if (proof) {
        spans.push({ ...served, state: "proved", provedAt: proof.provedAt });
        survey.readings[0]?.push({ key, name: dump.label, run: () => this.read(dump) });
      } else {
        spans.push({ ...served, state: "unproved", why: book.whyUnproved(key) });
        survey.proofs.unshift({ key, run: async () => void (await this.load(dump)) });
      }
    }
    // The newest has one point, and what came after it is the RPO's matter.
    const newest = needed.length > 0 ? spans.at(-1) : undefined;
    if (newest?.state === "proved")
      spans.push({ from: newest.from, to: newest.to, state: "idle" }, { ...newest, to: newest.from });
    return survey;
  }

  /** A cold dump is dated by its file, so its earlier proof is found by its label. */
  private spanOfUnreadable(dump: DamagedBackup, served: Omit<Span, "state">, { losses, keys }: Survey): Span {
    const { label, problem, isCold, isUnreadable } = dump;
    if (!isUnreadable) {
      const [name, message] = [nameOf(dump), `The dump ${label} is damaged: ${problem}`];
      losses.push({ name, code: "backup-damaged", message, foundAt: microsOf(new Date()) });
      return { ...served, state: "lost", loss: name };
    }
    const isOwn = ([key]: [string, unknown]): boolean => key.startsWith(`${idOf(label, null)}@`);
    const [key, proof] = (isCold && Object.entries(this.book.ledger.proofs).findLast(isOwn)) || [];
    if (!key || !proof) return { ...served, state: "unproved", why: `${label} cannot be read: ${problem}` };
    keys.add(key);
    return { ...served, from: proof.reachedAt ?? served.from, state: "proved", provedAt: proof.provedAt };
  }

  /** Returns whether it loads and passes the built-in checks. */
  private async load(dump: Dump): Promise<boolean> {
    try {
      await this.examiner.restore(visitOf(dump), ({ server }) => this.examiner.check(server));
    } catch (error) {
      if (!isDamage(error)) throw error;
      await this.blame(dump, error);
      return false;
    }
    await this.enter(dump);
    return true;
  }

  private read(dump: Dump): Promise<void> {
    return this.examiner.read(visitOf(dump)).catch((error: unknown) => {
      if (!isDamage(error)) throw error;
      return this.blame(dump, error);
    });
  }

  private async enter(dump: Dump): Promise<void> {
    const id = nameOf(dump);
    this.book.prove(id, { stamp: (await this.entryOf(dump)).stamp, backups: [id], reachedAt: dump.takenAt });
  }

  private async blame(dump: Dump, fault: Pick<Failure, "code" | "message">): Promise<void> {
    const id = nameOf(dump);
    const message = fault.message.includes(dump.label) ? fault.message : `In ${dump.label}: ${fault.message}`;
    const { stamp } = await this.entryOf(dump);
    this.book.recordLoss(id, { code: fault.code, message }, { backup: id, stamp, isRuledOut: true });
  }

  private async entryOf(dump: Dump): Promise<BackupEntry> {
    const { label, schemaLabel } = dump;
    return this.book.entryOf(nameOf(dump), await this.book.stampOf(schemaLabel ? [schemaLabel, label] : [label]));
  }
}

function nameOf({ label, takenAt }: Dump | DamagedBackup): string {
  return idOf(label, takenAt);
}

function visitOf(dump: Dump): Visit<Logical> {
  const { label, takenAt: time } = dump;
  const resolved = formatTime(time);
  const plan = { dump, target: { requested: resolved, kind: "time", time } as const, resolved, time, seed: null };
  return { id: nameOf(dump), label, plan };
}
