import type { Goal, Stop } from "../../recovery/goal.ts";
import { isCommit, parseOutcome } from "../../wal/contents.ts";
import type { WalRecord } from "../../wal/record.ts";
import { type Commit, commitAt, isBeyond, readWal, type Wal } from "../commits.ts";

/** How many commits are remembered of any range, however long. */
const MOST_MARKS = 4096;

export interface Mark extends Commit {
  /** It is the nth commit of its range, from 1. */
  nth: number;
  dropsFiles: boolean;
}

/** Evenly spaced commits after `start` and up to the goal: all of them if they are few. */
export async function markCommits(wal: Wal, start: Stop, goal: Goal): Promise<Mark[]> {
  let marks: Mark[] = [];
  let [nth, stride] = [0, 1];
  let last: Mark | undefined;
  const visit = (record: WalRecord): boolean => {
    if (!isCommit(record) || record.end <= start.end) return false;
    if (isBeyond(goal, record)) return true;
    last = { ...commitAt(record), nth: ++nth, dropsFiles: parseOutcome(record).droppedFiles.length > 0 };
    if (nth % stride === 0) marks.push(last);
    if (marks.length === MOST_MARKS) {
      stride *= 2;
      marks = marks.filter((mark) => mark.nth % stride === 0);
    }
    return "lsn" in goal && record.end >= goal.lsn;
  };
  await readWal(wal, { from: start.lastRecord, visit });
  return last && marks.at(-1)?.nth !== nth ? [...marks, last] : marks;
}

/** The marks that end each of so many equal parts. */
export function split(marks: readonly Mark[], parts: number): Mark[] {
  const ends = new Set(Array.from({ length: parts }, (_, n) => Math.ceil(((n + 1) * marks.length) / parts) - 1));
  return marks.filter((_, index) => ends.has(index));
}
