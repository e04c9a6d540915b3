import { roundMs, startStopwatch } from "../../core/clock.ts";
import { asDrillError } from "../../core/errors.ts";
import { microsOf } from "../../core/time.ts";
import type { LogicalRecovery } from "../../recovery/logical/recovery.ts";
import type { Failure } from "../../result/report.ts";
import type { RecoveryWindow } from "../../result/window.ts";
import { ColdObject } from "../../storage/storage.ts";
import { isPhysical, type Repository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { LedgerBook } from "./book.ts";
import { DumpWindow } from "./dumps.ts";
import { PhysicalWindow } from "./physical/window.ts";
import { standingOf, type WindowBounds, type WindowOutcome, type WindowWork } from "./standing.ts";
import type { Reading, Survey, Task, WindowProver } from "./survey.ts";

/** Everything is read again within this many runs. */
const READING_CYCLE = 7;

type TaskKind = "recheck" | "proof" | `reading ${number}`;

/** One run's work on the window. It surveys anew after each task, since what one finds changes what is left. */
export class WindowRun {
  private readonly clock = startStopwatch();
  private readonly tried = new Set<string>();
  private readonly kindsTried = new Set<TaskKind>();
  private readonly reread: string[] = [];
  private due: string[][] | undefined;
  private isOutOfTime = false;
  private trouble: Failure | null = null;

  private constructor(
    private readonly repository: Repository,
    private readonly bounds: WindowBounds,
    readonly book: LedgerBook,
    private readonly prover: WindowProver,
  ) {}

  static async open(repository: Repository, bounds: WindowBounds): Promise<WindowRun> {
    const book = await LedgerBook.open(repository);
    if (isPhysical(repository))
      return new WindowRun(repository, bounds, book, new PhysicalWindow(repository, book, bounds.start));
    const prover = new DumpWindow(repository as Repository<LogicalRecovery>, book, bounds.start);
    return new WindowRun(repository, bounds, book, prover);
  }

  /** Enters what the run's own targets showed, and restores nothing. */
  async learnFrom(results: readonly TargetResult[]): Promise<WindowOutcome> {
    for (const result of results) await this.prover.learnFrom(result);
    const window = this.standing(await this.prover.survey());
    await this.book.save(window);
    return { window, trouble: null };
  }

  /** Once the budget is spent, only a first task of each kind is begun, so that every run makes progress. */
  async prove(budgetMs: number): Promise<WindowOutcome> {
    const { signal } = this.repository.lifecycle.watchdog;
    let survey = await this.prover.survey();
    for (let next = this.pick(survey, budgetMs); next; next = this.pick(survey, budgetMs)) {
      await this.attempt(...next);
      if (signal.aborted) break;
      survey = await this.prover.survey();
      await this.book.save(this.standing(survey));
    }
    const window = this.standing(survey);
    await this.book.save(window, signal.aborted ? undefined : survey.keys);
    return { window, trouble: this.trouble };
  }

  /** The window as the ledger and the listing show it, and how many proofs it lacks. Nothing is restored or saved. */
  async preview(): Promise<{ window: RecoveryWindow; proofsLeft: number }> {
    const survey = await this.prover.survey();
    return { window: this.standing(survey), proofsLeft: survey.proofs.length };
  }

  done(): WindowWork {
    const { reread, isOutOfTime } = this;
    return { restored: [...this.book.restored], reread, durationMs: roundMs(this.clock()), isOutOfTime };
  }

  private standing(survey: Survey): RecoveryWindow {
    return standingOf(survey, this.bounds, {
      drill: this.repository.drill,
      ledger: this.book.ledger,
      work: this.done(),
    });
  }

  private pick(survey: Survey, budgetMs: number): [TaskKind, Task | Reading] | undefined {
    const accepted = this.repository.drill.window.accept.map(({ loss }) => loss);
    const isOpen = ({ key }: Task): boolean =>
      !this.book.examined.has(key) && (!accepted.includes(key) || this.book.hasChangedSince(key));
    const firstOf = (kind: TaskKind, tasks: readonly Task[]): [TaskKind, Task] | undefined => {
      const task = tasks.find(({ key }) => !this.tried.has(`${kind} ${key}`));
      const mayBegin = this.clock() < budgetMs || !this.kindsTried.has(kind);
      if (task && !mayBegin) this.isOutOfTime = true;
      return task && mayBegin ? [kind, task] : undefined;
    };
    const urgent = firstOf("recheck", survey.rechecks.filter(isOpen)) ?? firstOf("proof", survey.proofs);
    if (urgent) return urgent;
    this.due ??= survey.readings.map((readings) => this.readLongestAgo(readings));
    for (const [at, readings] of survey.readings.entries()) {
      const due = (this.due[at] ?? []).flatMap((key) => readings.filter((each) => each.key === key));
      const next = firstOf(`reading ${at}`, due);
      if (next) return next;
    }
    return undefined;
  }

  private readLongestAgo(readings: readonly Reading[]): string[] {
    const triedAt = (key: string): number => this.book.ledger.readings[key]?.triedAt ?? 0;
    const unread = readings.map(({ key }) => key).filter((key) => !this.book.read.has(key));
    return unread.sort((a, b) => triedAt(a) - triedAt(b)).slice(0, Math.ceil(unread.length / READING_CYCLE));
  }

  /** One task that this machine cannot do, such as an old major version's, must not keep the others from being done. */
  private async attempt(kind: TaskKind, task: Task | Reading): Promise<void> {
    const { key } = task;
    this.tried.add(`${kind} ${key}`);
    this.kindsTried.add(kind);
    try {
      await task.run();
      if ("name" in task) this.reread.push(task.name);
    } catch (error) {
      this.book.obstacles.set(key, asDrillError(error));
      const { lifecycle } = this.repository;
      const reading = this.book.ledger.readings[key];
      if (lifecycle.watchdog.signal.aborted) this.trouble = lifecycle.failureOf(error);
      else if (error instanceof ColdObject) {
        if (reading) reading.triedAt = microsOf(new Date());
      } else {
        this.trouble ??= lifecycle.failureOf(error);
        // What cannot be read any more cannot be restored, whatever the reason.
        if ("name" in task) this.book.forgetProofsOf(key);
      }
    }
  }
}
