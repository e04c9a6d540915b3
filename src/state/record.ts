import * as z from "zod";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { type DrillRecord, drillRecordSchema, mergeRecords } from "../result/drill-record.ts";
import { type BegunRun, begunRunSchema, mergeBegunRuns, outcomeOfBegunRun } from "./begun-runs.ts";
import { outcomeOfMark, readMarks } from "./marks.ts";
import { readCopies, type StateCopies, writeState } from "./store.ts";

const NAME = "record";
const documentSchema = drillRecordSchema.extend({ begun: z.array(begunRunSchema) });

/** A drill's record as its state has it. Reports that are newer may add to it. */
export interface KeptRecord {
  /** A run that was killed is among its outcomes. */
  record: DrillRecord;
  /** Those that are still going, or were withdrawn. */
  begun: BegunRun[];
  copies: StateCopies<unknown>;
}

export interface RecordChange extends Partial<DrillRecord> {
  begun?: BegunRun[];
}

/** `mirrors` are any that the drill is known to have now. */
export async function readRecord(
  drill: KeptDrill,
  signal: AbortSignal,
  mirrors: readonly string[] = [],
): Promise<KeptRecord> {
  // A run marks after it has written, so in this order a mark is never ahead of a document that could be written.
  const marks = await readMarks(drill);
  const copies = await readCopies(drill, NAME, documentSchema, signal);
  const written = mergeRecords(copies.values);
  const all = mergeBegunRuns(copies.values.flatMap(({ begun }) => begun)).filter((run) => isOpen(run, written));
  const deaths = await Promise.all(all.map(outcomeOfBegunRun));
  const begun = all.filter((_, n) => !deaths[n]);
  const names = [...mirrors, ...[...written.outcomes, ...all].flatMap(({ mirror, among }) => [mirror, ...among])];
  const marked = marks
    .filter(({ ending, order }) => ending !== "unfinished" || !begun.some((run) => run.order === order))
    .map((mark) => outcomeOfMark(mark, names));
  const outcomes = [...deaths.filter((outcome) => outcome !== null), ...marked];
  return { record: mergeRecords([written, { outcomes }]), begun, copies };
}

/** Throws if either copy cannot be written. */
export function writeRecord(
  drill: KeptDrill,
  kept: KeptRecord,
  change: RecordChange,
  signal: AbortSignal,
): Promise<void> {
  const record = mergeRecords([kept.record, change]);
  const begun = mergeBegunRuns([...kept.begun, ...(change.begun ?? [])]).filter((run) => isOpen(run, record));
  return writeState(drill, NAME, { ...record, begun }, signal, kept.copies);
}

/** Neither its own result nor a later one for its mirror is known. */
function isOpen({ mirror, order }: BegunRun, { outcomes }: DrillRecord): boolean {
  return !outcomes.some((outcome) => outcome.mirror === mirror && outcome.order >= order);
}
