import type { DamagedBackup } from "../../../backup/catalogue.ts";
import { type Micros, ONE_SECOND } from "../../../core/time.ts";
import type { Era } from "../../../recovery/physical/plan/eras.ts";
import type { Proof } from "../../../state/window-ledger.ts";
import { clip, type Span } from "../survey.ts";
import type { Leg, Turn } from "./legs.ts";

/** A leg, with the times that it serves and how it stands. */
export interface PlacedLeg extends Pick<Turn, "from" | "to"> {
  leg: Leg;
  proof: Proof | undefined;
  /** The loss that puts what it restores in doubt. */
  doubt: string | undefined;
  /** Why it has no proof yet. */
  why: string;
}

/** A backup that cannot be used, and the times for which it would have been the newest. */
export interface Absentee extends Pick<Turn, "from" | "to"> {
  /** Null for one that may be sound, such as a cold one. */
  loss: string | null;
  problem: DamagedBackup["problem"];
}

export interface EraLayout {
  era: Era;
  /** Oldest first. */
  placed: PlacedLeg[];
  absentees: Absentee[];
  /** The first time that a usable backup serves. */
  servedFrom: Micros;
  /** What to say of the times before that. */
  unserved: Pick<Span, "state" | "why" | "loss">;
}

/** What can be said of each time of an era. Later spans are laid over earlier ones. */
export function spansOf({ era, placed, absentees, servedFrom, unserved }: EraLayout): Span[] {
  const spans: Span[] = [{ from: era.from, to: servedFrom, ...unserved }];
  for (const { from, to, loss, problem } of absentees) {
    const state = loss ? ({ state: "lost", loss } as const) : ({ state: "unproved", why: problem } as const);
    spans.push({ from, to: Math.min(to, servedFrom), ...state });
  }
  const restsOnFrom = (at: number): Micros => firstRestingOn(placed[at] as PlacedLeg, placed[at - 1]);
  for (const [at, { from, to, leg, proof, doubt, why }] of placed.entries()) {
    const backup = leg.member.backup.label;
    const cause = doubt ? { loss: doubt } : { why };
    if (proof && !doubt) spans.push({ from, to, backup, state: "proved", provedAt: proof.provedAt });
    else spans.push({ from: restsOnFrom(at), to, backup, state: "unproved", ...cause });
  }
  const last = placed.at(-1);
  const end = endOf(era, last);
  if (end !== null) {
    // Its backup is a point of its own, even if nothing was written after it.
    const from = Math.max(end, last && !last.leg.next ? last.from : 0);
    spans.push({ from, to: era.until, ...afterEndOf(era) });
    if (last?.proof && !last.doubt && from === last.from)
      spans.push({ from, to: from, state: "proved", backup: last.leg.member.backup.label });
  }
  for (const [at, { to, leg, proof }] of placed.entries()) {
    if (!leg.cut) continue;
    const soundTo = proof?.reachedAt === null ? null : leg.cut.loss.lastTime;
    const lostFrom = Math.max(soundTo ?? 0, restsOnFrom(at));
    spans.push({ from: lostFrom, to, state: "lost", loss: leg.cut.name });
    // Each further loss is named for the times that would stay lost if those before it were mended.
    for (const { name, loss } of leg.damage.slice(1))
      if ((loss.lastTime ?? 0) > lostFrom) spans.push({ from: loss.lastTime ?? 0, to, state: "lost", loss: name });
  }
  if (era.doubt) spans.push({ from: era.from, to: era.until, state: "unproved", why: era.doubt.message });
  return spans.map((span) => clip(span, era.from, era.until));
}

/** A backup's end is rounded up. The leg before it stops at that end, so the moments in between rest on this one. */
function firstRestingOn({ from, leg }: PlacedLeg, before: PlacedLeg | undefined): Micros {
  const reachedAt = before?.proof?.reachedAt ?? from;
  // Only a wrong clock dates a record after the end of a backup that holds it.
  return reachedAt > from ? Math.min(from, leg.member.backup.startedBy - ONE_SECOND) : reachedAt;
}

function afterEndOf({ until, wentOnElsewhere: why }: Era): Pick<Span, "state" | "why"> {
  if (why) return { state: "unproved", why };
  return { state: until === Number.POSITIVE_INFINITY ? "idle" : "no-primary" };
}

/** A live segment can have grown since replay read it. */
function endOf({ lastRecordAt }: Era, last: PlacedLeg | undefined): Micros | null {
  const reachedAt = last && !last.leg.next && !last.leg.cut ? (last.proof?.reachedAt ?? null) : null;
  return lastRecordAt === null || reachedAt === null ? (lastRecordAt ?? reachedAt) : Math.min(lastRecordAt, reachedAt);
}
