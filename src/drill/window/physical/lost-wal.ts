import { ifThrown } from "../../../core/errors.ts";
import type { PhysicalRepository } from "../../../recovery/physical/plan/repository.ts";
import type { Watchdog } from "../../../recovery/watchdog.ts";
import type { Proof } from "../../../state/window-ledger.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { findWalDamage } from "../../../wal/find-damage.ts";
import type { Route } from "../../../wal/route.ts";
import type { LedgerBook } from "../book.ts";
import { type Leg, legOf, type WalLosses } from "./legs.ts";
import type { Member, Members } from "./members.ts";

/** An archive that is damaged throughout must not fill the ledger and the report. */
const MOST_LOSSES_A_LEG = 20;

/** Finds the WAL that is missing or damaged, and keeps the ledger's account of it. */
export class LostWal {
  /** As the run found them, before any is replaced. */
  private readonly earlierProofs: Proof[];

  constructor(
    private readonly book: LedgerBook,
    private readonly members: Members,
    private readonly watchdog: Watchdog,
  ) {
    this.earlierProofs = Object.values(book.ledger.proofs);
  }

  lossesIn(cluster: PhysicalRepository): WalLosses {
    return this.book.walLosses().filter(([, { foundFrom }]) => {
      return (this.members.named(foundFrom)?.cluster ?? cluster) === cluster;
    });
  }

  /** With the damage that is known by now. */
  legOf(member: Member, next: Member | null, route: Route): Leg {
    return legOf(member, next, route, this.lossesIn(member.cluster));
  }

  /** Looks again at a leg's known damage, and at whatever the listing shows to be missing from it. */
  async lookOver(leg: Leg): Promise<void> {
    const { route, first, last, next } = leg;
    for (const { name, segment } of leg.damage.filter((each) => !this.book.examined.has(each.name)))
      await this.book.recheck(name, () => this.readAround(leg, segment)).catch(ifThrown(ColdObject, undefined));
    const holes = [first, ...route.spans.map((span) => span.last + 1)].filter(
      (segment) => first <= segment && segment <= last && isAbsent(route, segment),
    );
    // An archive that has lost its end would otherwise pass for an idle one.
    if (!next && this.onceReached(leg) > last) holes.push(last + 1);
    for (const hole of [...new Set(holes)].slice(0, MOST_LOSSES_A_LEG))
      if (!this.isKnown(leg, hole)) await this.read(leg, hole, hole);
  }

  /** Reads all of a leg's WAL, also that behind known damage, so that an old loss hides no new one. */
  async readAll(leg: Leg): Promise<void> {
    const { member, next, route, last } = leg;
    const { damage } = this.legOf(member, next, route);
    for (let from = leg.first, losses = 0; from <= last && losses < MOST_LOSSES_A_LEG; losses++) {
      const known = damage.find(({ segment }) => segment >= from)?.segment ?? last + 1;
      const damaged = (await this.read(leg, from, Math.min(known - 1, last))) ?? known;
      const endOfHole = route.spans.find((span) => span.first > damaged)?.first ?? last + 1;
      from = isAbsent(route, damaged) ? endOfHole : damaged + 1;
    }
  }

  /** Checksums each record of some of a leg's segments. Returns the first that is damaged, or null. */
  async read({ member, route }: Pick<Leg, "member" | "route">, first: number, last: number): Promise<number | null> {
    if (first > last) return null;
    const { backup, cluster } = member;
    const from = first > route.geometry.segmentAt(backup.startLsn) ? route.geometry.startOf(first) : backup.startLsn;
    const reading = findWalDamage({ supply: cluster.supply, route }, { from, last, systemId: backup.systemId });
    const damage = await this.watchdog.watch("reading the WAL", reading);
    if (!damage) return null;
    const file = route.nameAt(damage.segment);
    const loss = { file, foundFrom: member.id, lastLsn: damage.lastLsn?.toString() ?? null, lastTime: damage.lastTime };
    this.book.recordLoss(this.nameFor(file, member), damage.fault, loss);
    return damage.segment;
  }

  /** A record may begin in the segment before, and end in the one after. */
  private async readAround(leg: Leg, segment: number): Promise<true> {
    const { route, first } = leg;
    const isBeforeSound = segment > first && !isAbsent(route, segment - 1) && !this.isKnown(leg, segment - 1);
    await this.read(leg, isBeforeSound ? segment - 1 : segment, segment < route.last ? segment + 1 : segment);
    return true;
  }

  private isKnown({ member, route }: Leg, segment: number): boolean {
    return this.lossesIn(member.cluster).some(([, { file }]) => file === route.nameAt(segment));
  }

  private nameFor(file: string, { cluster, backup }: Member): string {
    const [known] = this.lossesIn(cluster).find(([, loss]) => loss.file === file) ?? [];
    return known ?? (`wal:${file}` in this.book.ledger.losses ? `wal:${file}@${backup.label}` : `wal:${file}`);
  }

  /** The furthest segment of a leg's route that an earlier run replayed. */
  private onceReached({ route, member }: Leg): number {
    const reached = this.earlierProofs.flatMap(({ lastFile, backups: [id] }) => {
      if (!lastFile || this.members.named(id)?.cluster !== member.cluster) return [];
      const segment = route.geometry.numberOf(lastFile);
      return route.nameAt(segment) === lastFile ? segment : [];
    });
    return Math.max(-1, ...reached);
  }
}

function isAbsent(route: Route, segment: number): boolean {
  return route.firstAbsent(segment) === segment;
}
