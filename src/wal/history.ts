import { type Lsn, parseLsn } from "../core/lsn.ts";
import { walCorrupt } from "./faults.ts";
import { historyName } from "./names.ts";

/** A timeline and all its ancestors, oldest first, each with the position at which it takes over. */
export type Lineage = readonly { timeline: number; begins: Lsn }[];

/** Each line of a history file names an ancestor and where the next timeline left it. */
export function parseHistory(timeline: number, text: string): Lineage {
  const damaged = (cause: string): Error => walCorrupt(historyName(timeline), cause);
  const lineage: { timeline: number; begins: Lsn }[] = [];
  let begins = 0n;
  for (const [index, line] of text.split("\n").entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    // PostgreSQL always writes a reason, so a line without one was cut short, perhaps inside the position.
    const [, parent, position = ""] =
      /^\s*(\d{1,10})\s+(\S+)\s/.exec(`${line}${text.endsWith("\n") ? "\n" : ""}`) ?? [];
    const ends = parseLsn(position);
    if (ends === null) throw damaged(`line ${index + 1} is not a timeline and a position`);
    if (Number(parent) <= (lineage.at(-1)?.timeline ?? 0) || Number(parent) >= timeline) {
      throw damaged(`line ${index + 1} is out of order`);
    }
    lineage.push({ timeline: Number(parent), begins });
    begins = ends;
  }
  if (lineage.length === 0) throw damaged("it is empty");
  // After a recovery to before an earlier promotion, the file still names the timeline that was never reached.
  const all = [...lineage, { timeline, begins }];
  return all.filter((each, at) => at === 0 || all.slice(at + 1).every((later) => later.begins > each.begins));
}

export function timelineAt(lineage: Lineage, lsn: Lsn): number {
  return (lineage.findLast(({ begins }) => begins <= lsn) ?? lineage[0])?.timeline ?? 1;
}
