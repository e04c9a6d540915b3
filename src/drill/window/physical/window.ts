import type { Micros } from "../../../core/time.ts";
import type { Physical, PhysicalRecovery } from "../../../recovery/physical/recovery.ts";
import { NO_ARCHIVE, TOO_FAR } from "../../../result/window.ts";
import type { Repository } from "../../stages/open.ts";
import type { TargetResult } from "../../target-result.ts";
import type { LedgerBook } from "../book.ts";
import { isDamage } from "../examine.ts";
import type { Loss, Span, Survey, Task, WindowProver } from "../survey.ts";
import { contextFor, type WindowContext } from "./context.ts";
import type { EraPlan } from "./era-plan.ts";
import { type PlacedLeg, spansOf } from "./era-spans.ts";
import { legsOf, WindowLayout } from "./layout.ts";
import { type Leg, lastSound, legOf } from "./legs.ts";
import { entryOf } from "./members.ts";
import { LegProofs, searchKeyOf } from "./proofs.ts";
import { backupReading, walReading } from "./readings.ts";
import { blame } from "./restores.ts";
import { doubtsAbout, recheckOf, witnessFor } from "./suspects.ts";

/** Proves the window of base backups and WAL, leg by leg. */
export class PhysicalWindow implements WindowProver {
  private readonly context: WindowContext;
  private readonly layout: WindowLayout;
  private readonly proofs: LegProofs;

  constructor(repository: Repository<PhysicalRecovery>, book: LedgerBook, start: Micros) {
    this.context = contextFor(repository, book);
    this.layout = new WindowLayout(this.context, start);
    this.proofs = new LegProofs(this.context);
  }

  async learnFrom(result: TargetResult<Physical>): Promise<void> {
    const { book, members, examiner } = this.context;
    const { plan, recovered, verified } = result;
    const failure = [result.failure, verified?.failure].find(isDamage);
    const member = members.all.find(
      ({ backup, cluster }) => cluster === plan?.repository && backup.label === plan.backup.label,
    );
    if (!plan || !member) return failure && this.findNamedWal(failure.message);
    const { route, until } = plan;
    if (failure) {
      const to = recovered?.stop.end ?? ("lsn" in until ? until.lsn : "the archive's end");
      return blame(this.context, { member, route, to }, failure);
    }
    if (!recovered || !examiner.hasProved(result)) return;
    book.noteChecked(member.id, await entryOf(book, member));
    if (until.kind === "end") await this.proofs.enter(legOf(member, null, route, []), recovered.recoveredTo);
  }

  async survey(): Promise<Survey> {
    const { context, proofs } = this;
    const plans = await this.layout.plan();
    const legs = legsOf(plans);
    const doubts = doubtsAbout(context, legs);
    const { spans, unproved } = await this.spansOf(plans, doubts);
    const settled = legs.filter(({ key }) => !unproved.has(key));
    const witness = await witnessFor(context, plans);
    const losses = this.lossesOf(plans, doubts);
    return {
      spans,
      losses,
      backups: [...new Set(legs.map(({ member }) => member.backup.label))],
      proofs: [
        ...[...unproved.values()].toReversed().map((leg) => proofs.taskFor(leg)),
        ...(witness && !witness.cut ? [proofs.taskFor(witness, { isWitness: true })] : []),
      ],
      rechecks: await this.rechecksOf(plans, losses),
      readings: [
        [...new Map(settled.map((leg) => [leg.member, backupReading(context, leg)])).values()],
        settled.flatMap((leg) => walReading(context, leg)),
      ],
      keys: new Set([
        ...context.members.all.map(({ id }) => id),
        ...[...legs, ...(witness ? [witness] : [])].flatMap(keysOf),
      ]),
    };
  }

  /** `unproved` has, by key, the legs that are still to be replayed. */
  private async spansOf(
    plans: readonly EraPlan[],
    doubts: ReadonlyMap<string, string>,
  ): Promise<{ spans: Span[]; unproved: Map<string, Leg> }> {
    const { book, repository } = this.context;
    const why = repository.recovery.hasArchive ? TOO_FAR : NO_ARCHIVE;
    const spans: Span[] = [{ from: 0, to: Number.POSITIVE_INFINITY, state: "unproved", why }];
    const unproved = new Map<string, Leg>();
    for (const plan of plans) {
      const placed: PlacedLeg[] = [];
      for (const turn of plan.legs) {
        const { leg } = turn;
        const proof = await this.proofs.of(leg);
        const doubt = doubts.get(leg.member.id);
        if (!proof && !doubt) unproved.set(leg.key, leg);
        placed.push({ ...turn, proof, doubt, why: book.whyUnproved(leg.key) });
      }
      spans.push(...spansOf({ ...plan, placed }));
    }
    return { spans, unproved };
  }

  /** Those that bear on the window, of the ledger's and of those that the listing shows. */
  private lossesOf(plans: readonly EraPlan[], doubts: ReadonlyMap<string, string>): Loss[] {
    const absentees = plans.flatMap((plan) => plan.absentees);
    const ofWal = plans.flatMap(({ era, legs }) =>
      legs.flatMap(({ leg }) => leg.damage.filter(({ loss }) => (loss.lastTime ?? 0) < era.until)),
    );
    const names = new Set([...absentees.map(({ loss }) => loss), ...ofWal.map(({ name }) => name), ...doubts.values()]);
    const entered = Object.entries(this.context.book.ledger.losses).flatMap(([name, loss]) =>
      names.has(name) ? { ...loss, name } : [],
    );
    return [...entered, ...plans.flatMap(({ listedLosses }) => listedLosses)].map((loss) => ({
      ...loss,
      turn: absentees.find((each) => each.loss === loss.name),
    }));
  }

  private async rechecksOf(plans: readonly EraPlan[], losses: readonly Loss[]): Promise<Task[]> {
    const tasks: Task[] = [];
    for (const leg of legsOf(plans)) tasks.push(...(await this.proofs.searchBehindCut(leg)));
    const eras = plans.map(({ era }) => era);
    const ofBackups = this.context.book.backupLosses().filter(([name]) => losses.some((loss) => loss.name === name));
    return [...tasks, ...ofBackups.flatMap((entry) => recheckOf(this.context, entry, eras))];
  }

  /** For damage that stopped a search for the target, before any backup was chosen. */
  private async findNamedWal(message: string): Promise<void> {
    for (const leg of legsOf(await this.layout.plan())) {
      const named = [...leg.route.files(leg.first, lastSound(leg))].find(({ name }) => message.includes(name));
      if (named) await this.context.lostWal.read(leg, named.number, Math.min(named.number + 1, lastSound(leg)));
    }
  }
}

function keysOf(leg: Leg): string[] {
  return leg.cut ? [leg.key, searchKeyOf(leg), ...leg.damage.map(({ name }) => name)] : [leg.key];
}
