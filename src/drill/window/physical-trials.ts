import { lastByteOf } from "../../backup/catalogue.ts";
import { type Comparison, compareCopies } from "../../checks/integrity/two-routes/difference.ts";
import { type CopyDigest, digestCopy } from "../../checks/integrity/two-routes/digest-copy.ts";
import { DrillError } from "../../core/errors.ts";
import { formatLsn, type Lsn } from "../../core/lsn.ts";
import type { Micros } from "../../core/time.ts";
import { nameSome } from "../../core/units.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { Physical, PhysicalRecovery } from "../../recovery/physical/recovery.ts";
import type { StopCondition } from "../../recovery/physical/stop.ts";
import type { Failure } from "../../result/report.ts";
import { findWalDamage } from "../../wal/find-damage.ts";
import type { Route } from "../../wal/route.ts";
import type { Repository } from "../stages/open.ts";
import type { LedgerBook } from "./book.ts";
import { Examiner, isDamage, type Visit } from "./examine.ts";
import { type Leg, legOf } from "./legs.ts";
import { entryOf, type Member } from "./members.ts";

/** Where a backup is replayed to, and what people call that. */
interface Destination {
  route: Route;
  until: StopCondition;
  name: string;
}

interface Arrival {
  lsn: Lsn;
  reachedAt: Micros;
  digest?: CopyDigest;
}

/** Restores, compares and reads base backups and WAL. Whatever damage that meets, it enters in the ledger. */
export class PhysicalTrials {
  readonly examiner: Examiner<Physical>;

  constructor(
    private readonly repository: Repository<PhysicalRecovery>,
    private readonly book: LedgerBook,
  ) {
    this.examiner = new Examiner(repository, book);
  }

  /** Replays a leg, and returns the time that it reached: null if it has no point at all, undefined if it failed. */
  async travel(leg: Leg, { mustCheck }: { mustCheck: boolean }): Promise<Micros | null | undefined> {
    const { member, next, route, cut } = leg;
    if (!cut && next) return this.compare(member, next, route, { mustCheck });
    const lsn = cut?.loss.lastLsn ? BigInt(cut.loss.lastLsn) : null;
    if (cut && (lsn === null || lsn <= lastByteOf(member.backup))) return null;
    const destination =
      lsn === null
        ? { route, until: { kind: "end" } as const, name: `the end of timeline ${route.timeline}` }
        : at(route, lsn);
    try {
      return (await this.reach(member, destination, { check: true }))?.reachedAt;
    } catch (error) {
      // Only a restore tells where some backups end.
      if (cut && error instanceof DrillError && error.code === "target-before-backup") return null;
      throw error;
    }
  }

  /** Two routes to one point: the later backup at its end, and the earlier one replayed to there. */
  async compare(
    earlier: Member,
    later: Member,
    route: Route,
    { mustCheck }: { mustCheck: boolean },
  ): Promise<Micros | undefined> {
    const direct = await this.reach(later, endOf(later, route), { digest: true });
    if (!direct?.digest) return undefined;
    later.backup = { ...later.backup, endLsn: later.backup.endLsn ?? direct.lsn };
    if (route.geometry.segmentAt(direct.lsn - 1n) > route.last) return undefined;
    const destination = { ...at(route, direct.lsn), name: `the end of ${later.backup.label}` };
    const replayed = await this.reach(earlier, destination, { digest: true, check: mustCheck });
    if (!replayed?.digest) return undefined;
    const comparison = compareCopies(replayed.digest, direct.digest);
    if (comparison.differing.length > 0) return void (await this.blameEither(earlier, later, comparison, direct.lsn));
    if (comparison.suspects.includes("second") && !(await this.retry(later, route, null))) return undefined;
    const mustCheckNow = comparison.suspects.includes("first") && !mustCheck;
    if (mustCheckNow && !(await this.retry(earlier, route, direct.lsn))) return undefined;
    (await entryOf(this.book, later)).isCompared = true;
    return replayed.reachedAt;
  }

  private async blameEither(
    earlier: Member,
    later: Member,
    { differing, behind }: Comparison,
    lsn: Lsn,
  ): Promise<void> {
    const { book } = this;
    const outvoted = [later, earlier].find((one) => this.disagreesWithThird(one, one === later ? earlier : later));
    const culprit = behind ? { first: earlier, second: later }[behind] : outvoted;
    const [suspect, partner] = culprit === earlier ? [earlier, later] : [later, earlier];
    const blame = behind ? "lacks changes that the other has" : "disagrees with its other neighbour too";
    const message = [
      `The backup ${later.backup.label} has other data than ${earlier.backup.label} replayed to the same point, ${formatLsn(lsn)}.`,
      `They differ in ${nameSome(differing, 10)}.`,
      culprit ? `${culprit.backup.label} ${blame}.` : "Nothing shows which is right.",
    ].join(" ");
    for (const [name, loss] of book.backupLosses())
      if (culprit && !loss.isRuledOut && loss.partner === culprit.id) delete book.ledger.losses[name];
    const { stamp } = await entryOf(book, suspect);
    const loss = { backup: suspect.id, stamp, partner: partner.id, isRuledOut: culprit !== undefined };
    book.recordLoss(suspect.id, { code: "backups-disagree", message }, loss);
  }

  /** Its neighbours are then compared with each other, which confirms it. */
  private disagreesWithThird(member: Member, other: Member): boolean {
    return this.book.backupLosses().some(([, { backup, partner, isRuledOut }]) => {
      const pair = [backup, partner];
      if (partner === undefined) return false;
      return isRuledOut ? backup === member.id : pair.includes(member.id) && !pair.includes(other.id);
    });
  }

  /** Restores a backup to where it once failed, or to its own end. Returns whether it passes there. */
  async retry(member: Member, route: Route, lsn: Lsn | null): Promise<boolean> {
    const destination = lsn === null ? endOf(member, route) : at(route, lsn);
    return (await this.reach(member, destination, { check: true })) !== undefined;
  }

  async readBackup(member: Member, route: Route): Promise<void> {
    await this.examiner.read(visitOf(member, endOf(member, route))).catch(async (error: unknown) => {
      if (!isDamage(error)) throw error;
      await this.blame(member, route, error, { isRuledOut: true, lsn: null });
    });
  }

  /** Checksums each record of some of a leg's segments. Returns whether they are sound. */
  async readWal({ member, route }: Pick<Leg, "member" | "route">, first: number, last: number): Promise<boolean> {
    const { backup, cluster } = member;
    const from = first > route.geometry.segmentAt(backup.startLsn) ? route.geometry.startOf(first) : backup.startLsn;
    const range = { from, last, systemId: backup.systemId };
    const reading = first > last ? Promise.resolve(null) : findWalDamage({ supply: cluster.supply, route }, range);
    const damage = await this.repository.lifecycle.watchdog.watch("reading the WAL", reading);
    if (!damage) return true;
    const file = route.nameAt(damage.segment);
    const { lastLsn, lastTime } = damage;
    this.book.recordLoss(`wal:${file}`, damage.fault, { file, lastLsn: lastLsn?.toString() ?? null, lastTime });
    return false;
  }

  /**
   * Enters a failed restore under the WAL file that explains it, or else under its backup. `lsn` is where it was going,
   * if beyond the backup's end; what fails only there may have come from production, and does not rule the backup out.
   */
  async blame(
    member: Member,
    route: Route,
    fault: Pick<Failure, "code" | "message">,
    { lsn, isRuledOut }: { lsn: Lsn | null; isRuledOut: boolean },
  ): Promise<void> {
    if (await this.isExplainedByWal(member, route, fault, lsn)) return;
    const { label } = member.backup;
    const where = lsn === null ? "its end" : formatLsn(lsn);
    const message = fault.message.includes(label)
      ? fault.message
      : `In ${label}, restored to ${where}: ${fault.message}`;
    const stop = lsn === null ? undefined : { timeline: route.timeline, lsn: String(lsn) };
    const { stamp } = await entryOf(this.book, member);
    const loss = { backup: member.id, stamp, stop, isRuledOut: isRuledOut || fault.code === "backup-damaged" };
    this.book.recordLoss(member.id, { code: fault.code, message }, loss);
  }

  private async isExplainedByWal(
    member: Member,
    route: Route,
    { code }: { code: string },
    lsn: Lsn | null,
  ): Promise<boolean> {
    if (code === "backup-damaged" || code === "integrity-failed") return false;
    const { first } = legOf(member, null, route, []);
    const last = lsn === null ? route.last : Math.min(route.geometry.segmentAt(lsn - 1n), route.last);
    return !(await this.readWal({ member, route }, first, last));
  }

  /** Undefined if it met damage. */
  private async reach(
    member: Member,
    destination: Destination,
    { check = false, digest = false },
  ): Promise<Arrival | undefined> {
    const { route, until } = destination;
    const isOwnEnd = destination.name === OWN_END;
    let lsn = !isOwnEnd && "lsn" in until ? until.lsn : null;
    try {
      return await this.examiner.restore(visitOf(member, destination), (copy) => {
        if (!isOwnEnd) lsn = copy.stop.end;
        return this.inspect(member, copy, { check, digest });
      });
    } catch (error) {
      if (!isDamage(error)) throw error;
      await this.blame(member, route, error, { lsn, isRuledOut: isOwnEnd });
      const loss = this.book.ledger.losses[member.id];
      // Only its own end tells a bad backup from data that went bad after it.
      const isUnsettled = this.book.examined.has(member.id) && loss && "backup" in loss && !loss.isRuledOut;
      if (isUnsettled && !isOwnEnd) await this.retry(member, route, null);
      return undefined;
    }
  }

  /** The digest comes first, since the checks write to the catalog. If it cannot be made, they tell whose fault that is. */
  private async inspect(
    member: Member,
    copy: ReplayedServer,
    wanted: { check: boolean; digest: boolean },
  ): Promise<Arrival> {
    const { examiner } = this;
    const { server, database, stop, recoveredTo } = copy;
    const digest = wanted.digest
      ? await digestCopy(server, database, stop.end, examiner.run.signal).catch(async (error: unknown) => {
          await examiner.check(server);
          throw error;
        })
      : undefined;
    if (wanted.check) {
      await examiner.check(server);
      (await entryOf(this.book, member)).isChecked = true;
    }
    return { lsn: stop.end, reachedAt: recoveredTo, digest };
  }
}

const OWN_END = "its end";

function endOf({ backup: { endLsn } }: Member, route: Route): Destination {
  return { route, until: endLsn === null ? { kind: "consistent" } : { kind: "up-to", lsn: endLsn }, name: OWN_END };
}

function at(route: Route, lsn: Lsn): Destination {
  return { route, until: { kind: "up-to", lsn }, name: formatLsn(lsn) };
}

function visitOf({ id, backup, cluster }: Member, { route, until, name }: Destination): Visit<Physical> {
  const target = { requested: name, kind: "immediate" } as const;
  const plan = { repository: cluster, target, backup, route, until, resolved: null, time: null, seed: null };
  return { id, label: backup.label, plan };
}
