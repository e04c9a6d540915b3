import type { DamagedBackup } from "../../backup/catalogue.ts";
import { ifThrown } from "../../core/errors.ts";
import type { Micros } from "../../core/time.ts";
import { type Era, erasSince } from "../../recovery/physical/plan/eras.ts";
import { descendsFrom } from "../../recovery/physical/plan/timeline-table.ts";
import type { Physical, PhysicalRecovery } from "../../recovery/physical/recovery.ts";
import { NO_ARCHIVE, TOO_FAR } from "../../result/window.ts";
import type { Source } from "../../sources/source.ts";
import type { BackupLoss, Proof } from "../../state/window-ledger.ts";
import { ColdObject } from "../../storage/storage.ts";
import type { Route } from "../../wal/route.ts";
import type { Repository } from "../stages/open.ts";
import type { TargetResult } from "../target-result.ts";
import { combineStamps, type LedgerBook } from "./book.ts";
import { type PlacedLeg, spansOf } from "./era-spans.ts";
import { isDamage } from "./examine.ts";
import { filesOf, isArchived, type Leg, lastSound, legOf } from "./legs.ts";
import { entryOf, type Member, membersOf, servesFrom } from "./members.ts";
import { type EraPlan, lineOf, planEra } from "./physical-survey.ts";
import { PhysicalTrials } from "./physical-trials.ts";
import type { Loss, Reading, Span, Survey, Task, WindowProver } from "./survey.ts";

/** Proves the window of base backups and WAL, leg by leg. */
export class PhysicalWindow implements WindowProver {
  private readonly trials: PhysicalTrials;
  private readonly members: Member[];
  private readonly undescribed: DamagedBackup[];
  private readonly times = new Map<string, Micros>();
  private readonly walStamps = new Map<string, bigint>();
  private readonly earlierProofs: Proof[];
  private eras: Promise<Era[]> | undefined;

  constructor(
    private readonly repository: Repository<PhysicalRecovery>,
    private readonly book: LedgerBook,
    private readonly start: Micros,
  ) {
    this.earlierProofs = Object.values(book.ledger.proofs);
    this.trials = new PhysicalTrials(repository, book);
    ({ members: this.members, undescribed: this.undescribed } = membersOf(repository.recovery.contents, book.ledger));
  }

  async learnFrom(result: TargetResult<Physical>): Promise<void> {
    const { plan, recovered, verified } = result;
    const failure = [result.failure, verified?.failure].find(isDamage);
    const member = this.members.find(
      ({ backup, cluster }) => cluster === plan?.repository && backup.label === plan.backup.label,
    );
    if (!plan || !member) return failure && this.findNamedWal(failure.message);
    const { route, until } = plan;
    if (failure) {
      const lsn = recovered?.stop.end ?? ("lsn" in until ? until.lsn : null);
      return this.trials.blame(member, route, failure, { lsn, isRuledOut: false });
    }
    if (!recovered || !this.trials.examiner.hasProved(result)) return;
    this.book.noteChecked(member.id, await entryOf(this.book, member));
    if (until.kind === "end") await this.enter(legOf(member, null, route, []), recovered.recoveredTo);
  }

  async survey(): Promise<Survey> {
    const plans = await this.plan();
    const legs = distinct(plans.flatMap((plan) => plan.legs.map(({ leg }) => leg)));
    const doubts = this.doubts(legs);
    const why = this.repository.recovery.hasArchive ? TOO_FAR : NO_ARCHIVE;
    const spans: Span[] = [{ from: 0, to: Number.POSITIVE_INFINITY, state: "unproved", why }];
    const unproved: Leg[] = [];
    for (const plan of plans) {
      const placed: PlacedLeg[] = [];
      for (const turn of plan.legs) {
        const { leg } = turn;
        const proof = this.book.proofOf(leg.key, await this.stampOf(leg));
        const doubt = doubts.get(leg.member.id);
        if (!proof && !doubt) unproved.push(leg);
        placed.push({ ...turn, proof, doubt, why: this.book.whyUnproved(leg.key) });
      }
      spans.push(...spansOf({ ...plan, placed }));
    }
    const witness = await this.witnessFor(plans);
    const stored = new Set([
      ...plans.flatMap(({ absentees }) => absentees.flatMap(({ loss }) => loss ?? [])),
      ...plans.flatMap(({ era, legs: own }) =>
        own.flatMap(({ leg: { cut } }) => (cut && (cut.loss.lastTime ?? 0) < era.until ? cut.name : [])),
      ),
      ...doubts.values(),
    ]);
    const losses = [...stored].flatMap((name): Loss[] => {
      const loss = this.book.ledger.losses[name];
      return loss ? [{ ...loss, name }] : [];
    });
    const all = [...(witness ? [witness] : []), ...legs];
    const settled = legs.filter(({ key }) => !unproved.some((leg) => leg.key === key));
    return {
      spans,
      losses: [...losses, ...plans.flatMap(({ listedLosses }) => listedLosses)].map((loss) => ({
        ...loss,
        turn: plans.flatMap(({ absentees }) => absentees).find((each) => each.loss === loss.name),
      })),
      backups: [...new Set(legs.map(({ member }) => member.backup.label))],
      proofs: [...distinct(unproved).toReversed(), ...(witness?.cut === null ? [witness] : [])].map((leg) =>
        this.proofOf(leg, leg === witness),
      ),
      rechecks: this.book
        .backupLosses()
        .flatMap(([name, loss]) => (stored.has(name) ? this.recheckOf(name, loss, plans) : [])),
      readings: [
        distinct(settled.map((leg) => this.backupReading(leg))),
        settled.flatMap((leg) => this.walReading(leg)),
      ],
      keys: new Set([
        ...this.members.map(({ id }) => id),
        ...all.flatMap((leg) => [leg.key, ...(leg.cut ? [leg.cut.name] : [])]),
      ]),
    };
  }

  /** Lays the legs out. First it looks again at the WAL that was damaged, and at what the listing shows to be missing. */
  private async plan(): Promise<EraPlan[]> {
    this.eras ??= this.readEras();
    const eras = await this.eras;
    const { start, members, undescribed, book } = this;
    const keyOf = ({ id, backup }: Member, { route }: Era): string => `${id} ${backup.endLsn} ${route.timeline}`;
    for (const era of eras) {
      for (const member of lineOf(era, members).filter((each) => !this.times.has(keyOf(each, era))))
        this.times.set(keyOf(member, era), await this.watched(servesFrom(member, era.route)));
    }
    const timeOf = (member: Member, era: Era): Micros => this.times.get(keyOf(member, era)) as Micros;
    for (const looked = new Set<string>(); ; ) {
      const plans = eras.map((era) => planEra(era, { start, members, undescribed, book, servesFrom: timeOf }));
      const leg = plans
        .flatMap(({ legs }) => legs)
        .find(({ leg: { key } }) => !looked.has(key) && looked.add(key))?.leg;
      if (!leg) return plans;
      await this.lookForLostWal(leg);
    }
  }

  private readEras(): Promise<Era[]> {
    const { recovery } = this.repository;
    const clusters = recovery.contents.clusters.flatMap((cluster) => {
      const oldest = this.members.find((member) => member.cluster === cluster)?.backup;
      return oldest && recovery.hasArchive ? [{ cluster, oldest }] : [];
    });
    return this.watched(recovery.namedTimeline().then((pinned) => erasSince(this.start, clusters, pinned)));
  }

  private async lookForLostWal(leg: Leg): Promise<void> {
    const { route, first, next, cut } = leg;
    const read = (segment: number, beyond = 0): Promise<boolean> =>
      this.trials.readWal(
        leg,
        Math.max(first, segment - beyond),
        Math.max(segment, Math.min(segment + beyond, route.last)),
      );
    const hole = route.firstAbsent(first);
    if (hole <= lastSound(leg)) await read(hole);
    else if (!cut && !next && this.onceReached(leg) > route.last) await read(route.last + 1);
    else if (cut && !this.book.examined.has(cut.name))
      await this.book
        .recheck(cut.name, () => read(cut.segment, 1).then(() => true))
        .catch(ifThrown(ColdObject, undefined));
  }

  /** The furthest segment of a leg's route that an earlier run replayed. */
  private onceReached({ route, member }: Leg): number {
    const reached = this.earlierProofs.flatMap(({ lastFile, backups }) => {
      const isOfCluster = this.members.some(({ id, cluster }) => cluster === member.cluster && backups.includes(id));
      const segment = lastFile ? route.geometry.numberOf(lastFile) : -1;
      return isOfCluster && segment >= 0 && route.nameAt(segment) === lastFile ? segment : [];
    });
    return Math.max(-1, ...reached);
  }

  /** For damage that stopped a search for the target, before any backup was chosen. */
  private async findNamedWal(message: string): Promise<void> {
    for (const { leg } of (await this.plan()).flatMap(({ legs }) => legs)) {
      const segments = [...leg.route.files(leg.first, lastSound(leg))];
      const named = segments.find(({ name }) => message.includes(name));
      if (named) await this.trials.readWal(leg, named.number, Math.min(named.number + 1, lastSound(leg)));
    }
  }

  /** By backup, the loss that leaves it unsure. Of two that disagree either may be wrong, with all that share its files. */
  private doubts(legs: readonly Leg[]): Map<string, string> {
    const doubts = new Map<string, string>();
    const partsOf = ({ backup }: Member): string[] => [backup.label, ...(backup.buildsOn ?? [])];
    for (const [name, { backup, partner, isRuledOut }] of this.book.backupLosses()) {
      const suspects = isRuledOut ? [] : this.members.filter(({ id }) => id === backup || id === partner);
      const shared = partner ? suspects.flatMap(partsOf) : [];
      for (const { member } of legs)
        if (suspects.includes(member) || partsOf(member).some((label) => shared.includes(label)))
          doubts.set(member.id, name);
    }
    return doubts;
  }

  /** An incremental backup inherits what those before it missed, so the oldest one needed is held against a full one. */
  private async witnessFor(plans: readonly EraPlan[]): Promise<Leg | undefined> {
    const plan = plans.find(({ legs }) => legs.length > 0);
    const oldest = plan?.legs[0]?.leg;
    if (!plan || !oldest || oldest.member.backup.kind === "full" || oldest.member.isCold) return undefined;
    const { member, route } = oldest;
    const full = plan.usable.slice(0, plan.usable.indexOf(member)).findLast(({ backup }) => backup.kind === "full");
    if (!full || full.isCold || !isArchived(member, route) || (await entryOf(this.book, member)).isCompared)
      return undefined;
    const isInDoubt = this.book.backupLosses().some(([, { backup }]) => backup === member.id || backup === full.id);
    const leg = legOf(full, member, route, this.book.walLosses());
    const isCold = this.book.obstacles.get(leg.key) instanceof ColdObject;
    return isInDoubt || isCold || route.firstAbsent(leg.first) <= leg.last ? undefined : leg;
  }

  private proofOf(leg: Leg, isWitness: boolean): Task {
    const run = async (): Promise<void> => {
      const { member, next } = leg;
      const cold = [member, leg.cut ? null : next].find((each) => each?.isCold);
      if (cold) throw new ColdObject(`The backup ${cold.backup.label}`);
      const between = next ? this.members.slice(this.members.indexOf(member) + 1, this.members.indexOf(next)) : [];
      const isBridge = between.some(({ id }) => id in this.book.ledger.losses);
      const mustCheck = !isWitness && (isBridge || !(await entryOf(this.book, member)).isChecked);
      const reachedAt = await this.trials.travel(leg, { mustCheck });
      // The restore may have shown where the next backup ends, and with that the leg's last segment.
      if (reachedAt !== undefined) await this.enter(legOf(member, next, leg.route, this.book.walLosses()), reachedAt);
    };
    return { key: leg.key, run };
  }

  private async enter(leg: Leg, reachedAt: Micros | null): Promise<void> {
    const { key, member, next, route, cut } = leg;
    const backups = next && !cut ? [member.id, next.id] : [member.id];
    const lastFile = next || cut || route.last < 0 ? undefined : route.nameAt(route.last);
    this.book.prove(key, { stamp: await this.stampOf(leg), backups, reachedAt, lastFile });
    this.book.noteRead(key);
  }

  private recheckOf(name: string, loss: BackupLoss, plans: readonly EraPlan[]): Task[] {
    const [member, partner] = [loss.backup, loss.partner].map((id) => this.members.find((each) => each.id === id));
    const pair = this.members.filter((each) => each === member || each === partner);
    const isOnLine = (route: Route): boolean => pair.every(({ backup }) => descendsFrom(route.lineage, backup));
    const own = plans
      .map(({ era }) => era)
      .findLast(({ cluster, route }) => cluster === member?.cluster && isOnLine(route));
    if (!member || !own || pair.some(({ isCold }) => isCold)) return [];
    const run = async (): Promise<void> => {
      const [earlier, later] = pair;
      if (earlier && later)
        return this.book.recheck(
          name,
          async () => (await this.trials.compare(earlier, later, own.route, { mustCheck: false })) !== undefined,
        );
      // With the other backup gone, nothing can clear it but new objects.
      if (loss.partner && (await entryOf(this.book, member)).stamp === loss.stamp) return;
      const route = (loss.stop && (await member.cluster.timeline(loss.stop.timeline))?.route) ?? own.route;
      await this.book.recheck(name, () => this.trials.retry(member, route, loss.stop ? BigInt(loss.stop.lsn) : null));
    };
    return [{ key: name, run }];
  }

  private backupReading({ member, route }: Leg): Reading {
    const run = (): Promise<void> =>
      member.isCold ? Promise.reject(new ColdObject(member.backup.label)) : this.trials.readBackup(member, route);
    return { key: member.id, name: member.backup.label, run };
  }

  private walReading(leg: Leg): Reading[] {
    const { key, route, first } = leg;
    const last = lastSound(leg);
    if (first > last) return [];
    const name = `${route.nameAt(first)} to ${route.nameAt(last)}`;
    const run = async (): Promise<void> => {
      this.trials.examiner.tell(`reading ${name} again`);
      await this.trials.readWal(leg, first, last);
      this.book.noteRead(key);
    };
    return [{ key, name, run }];
  }

  private async stampOf(leg: Leg): Promise<string> {
    const { source, lifecycle } = this.repository;
    const key = `${leg.key} ${leg.first} ${leg.last}`;
    if (!this.walStamps.has(key)) {
      const files = filesOf(leg);
      const listing = (source as Source).stampWal?.(files, lifecycle.watchdog.signal) ?? Promise.resolve(0n);
      this.walStamps.set(key, (await this.watched(listing)) + BigInt(files.length));
    }
    const backups = leg.next && !leg.cut ? [leg.member, leg.next] : [leg.member];
    const stamps: string[] = [];
    for (const member of backups) stamps.push((await entryOf(this.book, member)).stamp);
    return combineStamps(...stamps, this.walStamps.get(key) as bigint);
  }

  private watched<T>(work: Promise<T>): Promise<T> {
    return this.repository.lifecycle.watchdog.watch("laying out the window", work);
  }
}

function distinct<T extends { key: string }>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [item.key, item])).values()];
}
