import { type Comparison, compareCopies } from "../../../checks/integrity/two-routes/difference.ts";
import { formatLsn, type Lsn } from "../../../core/lsn.ts";
import type { Micros } from "../../../core/time.ts";
import { nameSome } from "../../../core/units.ts";
import type { Route } from "../../../wal/route.ts";
import type { LedgerBook } from "../book.ts";
import type { WindowContext } from "./context.ts";
import { isArchived } from "./legs.ts";
import { entryOf, type Member } from "./members.ts";
import { passesAt, restore } from "./restores.ts";

export interface BackupPair {
  earlier: Member;
  later: Member;
  route: Route;
}

/**
 * Two routes to one point: the later backup at its end, and the earlier one replayed to there. If they agree, it
 * returns the time of that point.
 */
export async function compareRoutes(
  context: WindowContext,
  pair: BackupPair,
  { check }: { check: boolean },
): Promise<Micros | undefined> {
  const { earlier, later, route } = pair;
  const toEndOfLater = { member: later, route, to: "its end" } as const;
  const direct = await restore(context, toEndOfLater, { digest: true });
  if (!direct?.digest || !isArchived(later, route)) return undefined;
  const toSamePoint = { member: earlier, route, to: direct.lsn };
  const replayed = await restore(context, toSamePoint, { digest: true, check });
  if (!replayed?.digest) return undefined;

  const comparison = compareCopies(replayed.digest, direct.digest);
  if (comparison.differing.length > 0) {
    await enterDisagreement(context.book, pair, comparison, direct.lsn);
    return undefined;
  }
  if (comparison.suspects.includes("second") && !(await passesAt(context, toEndOfLater))) return undefined;
  if (comparison.suspects.includes("first") && !check && !(await passesAt(context, toSamePoint))) return undefined;
  (await entryOf(context.book, later)).isCompared = true;
  return replayed.reachedAt;
}

async function enterDisagreement(
  book: LedgerBook,
  { earlier, later }: BackupPair,
  { differing, behind }: Comparison,
  lsn: Lsn,
): Promise<void> {
  const outvoted = [later, earlier].find((one) => disagreesWithThird(book, one, one === later ? earlier : later));
  const culprit = behind ? { first: earlier, second: later }[behind] : outvoted;
  const [suspect, partner] = culprit === earlier ? [earlier, later] : [later, earlier];
  const reason = behind ? "lacks changes that the other has" : "disagrees with its other neighbour too";
  const message = [
    `The backup ${later.backup.label} has other data than ${earlier.backup.label} replayed to the same point, ${formatLsn(lsn)}.`,
    `They differ in ${nameSome(differing, 10)}.`,
    culprit ? `${culprit.backup.label} ${reason}.` : "Nothing shows which is right.",
  ].join(" ");
  for (const [name, loss] of book.backupLosses())
    if (culprit && !loss.isRuledOut && loss.partner === culprit.id) delete book.ledger.losses[name];
  const { stamp } = await entryOf(book, suspect);
  const loss = { backup: suspect.id, stamp, partner: partner.id, isRuledOut: culprit !== undefined };
  book.recordLoss(suspect.id, { code: "backups-disagree", message }, loss);
}

/** Its neighbours are then compared with each other, which confirms it. */
function disagreesWithThird(book: LedgerBook, member: Member, other: Member): boolean {
  return book.backupLosses().some(([, { backup, partner, isRuledOut }]) => {
    const pair = [backup, partner];
    if (partner === undefined) return false;
    return isRuledOut ? backup === member.id : pair.includes(member.id) && !pair.includes(other.id);
  });
}
