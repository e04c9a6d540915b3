import { lastByteOf } from "../../../backup/catalogue.ts";
import { DrillError, ifThrown } from "../../../core/errors.ts";
import type { Micros } from "../../../core/time.ts";
import { headerUnlessDamaged } from "../../../recovery/physical/plan/repository.ts";
import type { Proof } from "../../../state/window-ledger.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { combineStamps } from "../book.ts";
import type { Task } from "../survey.ts";
import { compareRoutes } from "./compare.ts";
import type { WindowContext } from "./context.ts";
import { backupsOf, filesOf, type Leg } from "./legs.ts";
import { entryOf, isEndUnknown } from "./members.ts";
import { passesAt, restore } from "./restores.ts";

/** Proves legs, and tells which are proved from the very objects that are there now. */
export class LegProofs {
  private readonly walStamps = new Map<string, bigint>();

  constructor(private readonly context: WindowContext) {}

  async of(leg: Leg): Promise<Proof | undefined> {
    if (isEndUnknown(leg.member) && !leg.cut) return undefined;
    return this.context.book.proofOf(leg.key, await this.stampOf(leg));
  }

  /** A witness serves no time of its own, so it is only compared. */
  taskFor(leg: Leg, { isWitness = false } = {}): Task {
    const { book, members, lostWal } = this.context;
    const { key, member, next, route } = leg;
    const run = async (): Promise<void> => {
      await requireWarm(leg);
      if (isEndUnknown(member) && !(await passesAt(this.context, { member, route, to: "its end" })) && !leg.cut) return;
      const isBridge = next !== null && members.between(member, next).some(({ id }) => id in book.ledger.losses);
      const check = !isWitness && (isBridge || !(await entryOf(book, member)).isChecked);
      const reachedAt = await this.replay(leg, { check }).catch((error: unknown) => this.learnEnd(leg, error));
      if (reachedAt === undefined) return;
      // The restore may have shown where the next backup ends, and with that the leg's last segment.
      const replayed = lostWal.legOf(member, next, route);
      if (replayed.key === key) await this.enter(replayed, reachedAt);
    };
    return { key, run };
  }

  async enter(leg: Leg, reachedAt: Micros | null): Promise<void> {
    const { book } = this.context;
    const { key, next, route, cut } = leg;
    const backups = backupsOf(leg).map(({ id }) => id);
    const lastFile = next || cut || route.last < 0 ? undefined : route.nameAt(route.last);
    book.prove(key, { stamp: await this.stampOf(leg), backups, reachedAt, lastFile });
    book.noteRead(key);
  }

  /** Replay ends at a leg's first damage. So all of its WAL is read, whenever any of that has changed. */
  async searchBehindCut(leg: Leg): Promise<Task[]> {
    if (!leg.cut) return [];
    const { book, lostWal } = this.context;
    const key = searchKeyOf(leg);
    const stamp = combineStamps(leg.cut.name, await this.walStampOf(leg, leg.last));
    const run = async (): Promise<void> => {
      await lostWal.readAll(leg).catch(ifThrown(ColdObject, undefined));
      book.prove(key, { stamp, backups: [], reachedAt: null });
    };
    return book.proofOf(key, stamp) ? [] : [{ key, run }];
  }

  /** The time that it reached: null if it has no point at all, undefined if it failed. */
  private async replay(leg: Leg, { check }: { check: boolean }): Promise<Micros | null | undefined> {
    const { member, next, route, cut } = leg;
    if (next && !cut) return compareRoutes(this.context, { earlier: member, later: next, route }, { check });
    const to = cut ? BigInt(cut.loss.lastLsn ?? 0) : "the archive's end";
    if (typeof to === "bigint" && to <= lastByteOf(member.backup)) return null;
    return (await restore(this.context, { member, route, to }, { check: true }))?.reachedAt;
  }

  /** Only a restore tells where some backups end, which may be beyond the damage, or beyond the next backup's end. */
  private async learnEnd({ member, route, cut }: Leg, error: unknown): Promise<null | undefined> {
    if (!(error instanceof DrillError) || error.code !== "target-before-backup") throw error;
    if (cut) return null;
    if (member.backup.endLsn === null) await passesAt(this.context, { member, route, to: "its end" });
    return undefined;
  }

  private async stampOf(leg: Leg): Promise<string> {
    const stamps: string[] = [];
    for (const member of backupsOf(leg)) stamps.push((await entryOf(this.context.book, member)).stamp);
    return combineStamps(...stamps, await this.walStampOf(leg, leg.cut?.segment ?? leg.last));
  }

  private async walStampOf(leg: Leg, last: number): Promise<bigint> {
    const key = `${leg.course} ${leg.first} ${last}`;
    if (!this.walStamps.has(key)) {
      const { archive, signal } = leg.member.cluster.supply;
      const files = filesOf(leg, last);
      const listing = archive.stampWal?.(files, signal) ?? Promise.resolve(0n);
      const stamp = await this.context.repository.lifecycle.watchdog.watch("listing the WAL", listing);
      this.walStamps.set(key, stamp + BigInt(files.length));
    }
    return this.walStamps.get(key) as bigint;
  }
}

export function searchKeyOf({ course }: Leg): string {
  return `WAL of ${course}`;
}

/** Otherwise a backup would be restored in vain every night. WAL goes cold oldest first. */
async function requireWarm(leg: Leg): Promise<void> {
  const cold = backupsOf(leg).find(({ isCold }) => isCold);
  if (cold) throw new ColdObject(`The backup ${cold.backup.label}`);
  const [oldest] = leg.route.files(leg.first, leg.first);
  if (oldest) await headerUnlessDamaged(leg.member.cluster.supply, oldest.listedAs);
}
