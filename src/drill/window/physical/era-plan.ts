import { type Micros, microsOf } from "../../../core/time.ts";
import { damagedBackup } from "../../../recovery/physical/plan/choose.ts";
import type { Era } from "../../../recovery/physical/plan/eras.ts";
import { descendsFrom } from "../../../recovery/physical/plan/timeline-table.ts";
import { TOO_FAR } from "../../../result/window.ts";
import { ColdObject } from "../../../storage/storage.ts";
import { idOf, type LedgerBook } from "../book.ts";
import type { Loss } from "../survey.ts";
import type { Absentee, EraLayout } from "./era-spans.ts";
import { isArchived, isNeeded, type Leg, legOf, type Turn, turnsOf, type WalLosses } from "./legs.ts";
import type { Member, Members } from "./members.ts";

/** What the listing shows, and what the ledger knows to be damaged. */
export interface Inventory {
  start: Micros;
  members: Members;
  book: LedgerBook;
  walLosses: WalLosses;
  servesFrom(member: Member): Micros;
}

/** An era's layout, before the ledger is asked which legs are proved. */
export interface EraPlan extends Omit<EraLayout, "placed"> {
  legs: (Pick<Turn, "from" | "to"> & { leg: Leg })[];
  /** The backups that can be used, oldest first, also those that the window does not need. */
  usable: Member[];
  /** What the listing alone shows to be lost. */
  listedLosses: Loss[];
}

export function lineOf({ cluster, route }: Era, members: Members): Member[] {
  return members.all.filter((each) => each.cluster === cluster && descendsFrom(route.lineage, each.backup));
}

/** The legs that an era needs. A backup that is ruled out is bridged by the one before it. */
export function planEra(era: Era, inventory: Inventory): EraPlan {
  const { start, members, book, walLosses } = inventory;
  const line = turnsOf(lineOf(era, members).map((member) => ({ member, from: inventory.servesFrom(member) })));
  const ruledOut = new Map(book.backupLosses().filter(([, { isRuledOut }]) => isRuledOut));
  const sound = line.filter(({ member }) => !ruledOut.has(member.id));
  const usable = turnsOf(sound.filter(({ member }, at) => at === 0 || isArchived(member, era.route)));
  const legs = usable.flatMap((turn, at) => {
    if (era.doubt || !isNeeded(turn, era, start)) return [];
    return { ...turn, leg: legOf(turn.member, usable[at + 1]?.member ?? null, era.route, walLosses) };
  });

  const absentees = line.flatMap((turn): Absentee[] => {
    const loss = ruledOut.get(turn.member.id);
    return loss && isNeeded(turn, era, start) ? [{ ...turn, loss: turn.member.id, problem: loss.message }] : [];
  });
  const listedLosses: Loss[] = [];
  for (const listed of members.undescribed) {
    const { label, takenAt, problem } = listed;
    const from = takenAt ?? microsOf(new Date());
    const to = line.find(({ member }) => member.backup.startedBy > from)?.from ?? Number.POSITIVE_INFINITY;
    if (!isNeeded({ from, to }, era, start)) continue;
    const loss = listed.isUnreadable ? null : listedLoss(idOf(label, takenAt), damagedBackup(listed, undefined));
    absentees.push({ from, to, loss: loss?.name ?? null, problem: `${label} cannot be read: ${problem}` });
    if (loss) listedLosses.push(loss);
  }

  const servedFrom = usable[0]?.from ?? era.until;
  const gap = gapAtStart(era, line, inventory);
  if (gap) listedLosses.push(gap);
  const unserved = gap
    ? ({ state: "lost", loss: gap.name } as const)
    : ({ state: "unproved", why: era.historyFault?.message ?? TOO_FAR } as const);
  absentees.sort((a, b) => a.from - b.from);
  return { era, legs, usable: usable.map(({ member }) => member), absentees, servedFrom, unserved, listedLosses };
}

/** Production went on in a cluster or timeline that the backups before it do not lead to. */
function gapAtStart(era: Era, line: readonly Turn[], { start, members }: Inventory): Loss | null {
  const [first] = line;
  const { historyFault } = era;
  const isBackedUpBefore = members.all.some(({ backup }) => backup.startedBy < era.from);
  if (!isBackedUpBefore || historyFault instanceof ColdObject) return null;
  if ((first?.member.backup.endedBy ?? first?.from ?? era.until) <= Math.max(start, era.from)) return null;
  if (historyFault) return listedLoss(`history:${era.route.timeline}`, historyFault);
  const message = `Production took commits ${first ? `before ${first.member.backup.label} ended` : "after the last backup"}, in a cluster or timeline that no earlier backup leads to.`;
  return listedLoss(`before:${first?.member.id.replace(/^backup:/, "") ?? era.route.timeline}`, {
    code: null,
    message,
  });
}

function listedLoss(name: string, { code, message }: Pick<Loss, "code" | "message">): Loss {
  return { name, code, message, foundAt: microsOf(new Date()) };
}
