import type { Era } from "../../../recovery/physical/plan/eras.ts";
import { descendsFrom } from "../../../recovery/physical/plan/timeline-table.ts";
import type { BackupLoss } from "../../../state/window-ledger.ts";
import { ColdObject } from "../../../storage/storage.ts";
import type { Task } from "../survey.ts";
import { compareRoutes } from "./compare.ts";
import type { WindowContext } from "./context.ts";
import type { EraPlan } from "./era-plan.ts";
import { isArchived, type Leg } from "./legs.ts";
import { entryOf, type Member } from "./members.ts";
import { passesAt } from "./restores.ts";

/** By backup, the loss that leaves it unsure. Of two that disagree either may be wrong, with all that share its files. */
export function doubtsAbout({ book, members }: WindowContext, legs: readonly Leg[]): Map<string, string> {
  const doubts = new Map<string, string>();
  const partsOf = ({ backup }: Member): string[] => [backup.label, ...(backup.buildsOn ?? [])];
  for (const [name, { backup, partner, isRuledOut }] of book.backupLosses()) {
    const suspects = isRuledOut ? [] : [backup, partner].flatMap((id) => members.named(id) ?? []);
    const shared = new Set(partner ? suspects.flatMap(partsOf) : []);
    for (const { member } of legs)
      if (suspects.includes(member) || partsOf(member).some((label) => shared.has(label))) doubts.set(member.id, name);
  }
  return doubts;
}

/** An incremental backup inherits what those before it missed, so the oldest one needed is held against a full one. */
export async function witnessFor({ book, lostWal }: WindowContext, plans: readonly EraPlan[]): Promise<Leg | null> {
  const plan = plans.find(({ legs }) => legs.length > 0);
  const oldest = plan?.legs[0]?.leg;
  if (!plan || !oldest || oldest.member.backup.kind === "full" || oldest.member.isCold) return null;
  const { member, route } = oldest;
  const full = plan.usable.slice(0, plan.usable.indexOf(member)).findLast(({ backup }) => backup.kind === "full");
  if (!full || full.isCold || !isArchived(member, route) || (await entryOf(book, member)).isCompared) return null;
  const isInDoubt = book.backupLosses().some(([, { backup }]) => backup === member.id || backup === full.id);
  const leg = lostWal.legOf(full, member, route);
  const isCold = book.obstacles.get(leg.key) instanceof ColdObject;
  return isInDoubt || isCold || route.firstAbsent(leg.first) <= leg.last ? null : leg;
}

/** Tries again what a backup failed at. There is no such task if that cannot be done. */
export function recheckOf(context: WindowContext, [name, loss]: [string, BackupLoss], eras: readonly Era[]): Task[] {
  const { book, members } = context;
  const member = members.named(loss.backup);
  const pair = members.all.filter(({ id }) => id === loss.backup || id === loss.partner);
  const era = eras.findLast(
    ({ cluster, route }) =>
      cluster === member?.cluster && pair.every(({ backup }) => descendsFrom(route.lineage, backup)),
  );
  if (!member || !era || pair.some(({ isCold }) => isCold)) return [];
  const isMended = async (): Promise<boolean> => {
    const [earlier, later] = pair;
    if (earlier && later)
      return (await compareRoutes(context, { earlier, later, route: era.route }, { check: false })) !== undefined;
    // With the other backup gone, nothing can clear it but new objects.
    if (loss.partner && (await entryOf(book, member)).stamp === loss.stamp) return false;
    const route = (loss.stop && (await member.cluster.timeline(loss.stop.timeline))?.route) ?? era.route;
    return passesAt(context, { member, route, to: loss.stop ? BigInt(loss.stop.lsn) : "its end" });
  };
  return [{ key: name, run: () => book.recheck(name, isMended) }];
}
