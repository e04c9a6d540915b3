import type { Micros } from "../../../core/time.ts";
import { unexplainedBeyond } from "../../../recovery/physical/plan/audit.ts";
import { type Era, erasSince } from "../../../recovery/physical/plan/eras.ts";
import type { WindowContext } from "./context.ts";
import { type EraPlan, lineOf, planEra } from "./era-plan.ts";
import type { Leg } from "./legs.ts";
import { type Member, servesFrom } from "./members.ts";

/** Divides the window into eras, and each era into legs. What is found to be damaged changes the legs. */
export class WindowLayout {
  private readonly times = new Map<string, Micros>();
  private readonly lookedOver = new Set<string>();
  private eras: Promise<Era[]> | undefined;

  constructor(
    private readonly context: WindowContext,
    private readonly start: Micros,
  ) {}

  /** Oldest first. Each leg has been looked over for WAL that is missing, or has been put back. */
  async plan(): Promise<EraPlan[]> {
    this.eras ??= this.watched(this.readEras());
    const eras = await this.eras;
    const nameOf = ({ course, key }: Leg): string => `${course} ${key}`;
    for (;;) {
      const plans: EraPlan[] = [];
      for (const era of eras) plans.push(await this.planOf(era));
      const unseen = legsOf(plans).filter((leg) => !this.lookedOver.has(nameOf(leg)));
      if (unseen.length === 0) return plans;
      for (const leg of unseen) {
        this.lookedOver.add(nameOf(leg));
        await this.context.lostWal.lookOver(leg);
      }
    }
  }

  private async planOf(era: Era): Promise<EraPlan> {
    const { book, members, lostWal } = this.context;
    const keyOf = ({ id, backup }: Member): string => `${id} ${backup.endLsn} ${era.route.timeline}`;
    for (const member of lineOf(era, members).filter((each) => !this.times.has(keyOf(each))))
      this.times.set(keyOf(member), await this.watched(servesFrom(member, era.route)));
    return planEra(era, {
      start: this.start,
      members,
      book,
      walLosses: lostWal.lossesIn(era.cluster),
      servesFrom: (member) => this.times.get(keyOf(member)) as Micros,
    });
  }

  private async readEras(): Promise<Era[]> {
    const { members, repository } = this.context;
    const { recovery } = repository;
    const clusters = recovery.contents.clusters.flatMap((cluster) => {
      const oldest = members.all.find((member) => member.cluster === cluster)?.backup;
      return oldest && recovery.hasArchive ? [{ cluster, oldest }] : [];
    });
    const eras = await erasSince(this.start, clusters, await recovery.namedTimeline());
    const present = eras.at(-1);
    if (present) present.wentOnElsewhere = await this.signOfLaterWal(present);
    return eras;
  }

  /** Such as a backup that was taken after archiving stopped, or a new cluster that has no backup yet. */
  private async signOfLaterWal(era: Era): Promise<string | undefined> {
    const { members, repository } = this.context;
    const backup = lineOf(era, members).at(-1)?.backup;
    if (!backup) return undefined;
    if (era.route.geometry.segmentAt(backup.startLsn) > era.route.last + 1)
      return `the archive stops short of the backup ${backup.label}`;
    const plan = { repository: era.cluster, backup, route: era.route };
    const [sign] = await unexplainedBeyond(repository.recovery.contents, plan);
    return sign && `no backup leads to ${sign.files[0]}: ${sign.why}`;
  }

  private watched<T>(work: Promise<T>): Promise<T> {
    return this.context.repository.lifecycle.watchdog.watch("laying out the window", work);
  }
}

/** A leg that leads through a failover is in both eras. */
export function legsOf(plans: readonly EraPlan[]): Leg[] {
  const legs = plans.flatMap((plan) => plan.legs.map(({ leg }) => leg));
  return [...new Map(legs.map((leg) => [leg.course, leg])).values()];
}
