import * as z from "zod";

/** The failure of a run that began and left no result, or of which only the verdict could be kept. */
export const [UNFINISHED, UNRECORDED] = ["unfinished", "unrecorded"];
/** Stands for the mirror of a run that could not tell which there are. */
export const NO_MIRROR = "";
/** A mirror keeps its failure in case it is listed again, but a path that changes every night must not pile them up. */
const MOST_UNLISTED = 10;

export const turnSchema = z.object({
  mirror: z.string().describe("The copy of the repository that it read"),
  among: z.array(z.string()).describe("All that there were"),
  order: z.number().describe("Its start in milliseconds, or later if need be, to follow every run that it knew of"),
});

const outcomeSchema = turnSchema.extend({
  startedAt: z.string(),
  verdict: z.enum(["passed", "failed", "objective-missed", "error"]),
  failure: z.string().nullable(),
  lastPassedAt: z.string().nullable(),
});

const baselineSchema = z.object({
  check: z.string(),
  order: z.number().describe("Of the last run known to have left one"),
});

/** What a drill's runs have shown so far, in a size that does not grow with their number. */
export const drillRecordSchema = z.object({
  outcomes: z.array(outcomeSchema).describe("Of each mirror's last run, newest first"),
  baselines: z.array(baselineSchema).describe("The drift checks that have had something to compare with"),
});

export const informedTurnSchema = turnSchema.extend({ before: drillRecordSchema });

/** A run's turn, with what it knew of the runs before it. */
export type InformedTurn = z.infer<typeof informedTurnSchema>;
export type Turn = z.infer<typeof turnSchema>;
export type MirrorOutcome = z.infer<typeof outcomeSchema>;
export type DrillRecord = z.infer<typeof drillRecordSchema>;

/** The result is the same in whatever order, and however often, runners merge what each knows. */
export function mergeRecords(records: readonly (Partial<DrillRecord> | undefined)[]): DrillRecord {
  const outcomes = new Map<string, MirrorOutcome>();
  const baselines = new Map<string, number>();
  for (const record of records) {
    for (const outcome of record?.outcomes ?? [])
      outcomes.set(outcome.mirror, laterOf(outcomes.get(outcome.mirror) ?? outcome, outcome));
    for (const { check, order } of record?.baselines ?? [])
      baselines.set(check, Math.max(order, baselines.get(check) ?? 0));
  }
  const newestFirst = [...outcomes.values()].sort((a, b) => b.order - a.order || certaintyOf(b) - certaintyOf(a));
  const listed = listedMirrorsOf({ outcomes: newestFirst });
  const unlisted = newestFirst.filter(({ mirror }) => !listed.includes(mirror)).slice(0, MOST_UNLISTED);
  return {
    outcomes: newestFirst.filter((outcome) => listed.includes(outcome.mirror) || unlisted.includes(outcome)),
    baselines: [...baselines].map(([check, order]) => ({ check, order })),
  };
}

function laterOf(one: MirrorOutcome, other: MirrorOutcome): MirrorOutcome {
  const lead = other.order - one.order || certaintyOf(other) - certaintyOf(one);
  const lastPassedAt = (other.lastPassedAt ?? "") > (one.lastPassedAt ?? "") ? other.lastPassedAt : one.lastPassedAt;
  return { ...(lead > 0 ? other : one), lastPassedAt };
}

/** Of two accounts of one run, its own outranks what was inferred. Between two of its own, bad news does. */
function certaintyOf({ failure, verdict }: MirrorOutcome): number {
  if (failure === UNFINISHED) return 0;
  if (failure === UNRECORDED) return 1;
  return verdict === "passed" ? 2 : 3;
}

/** Those that the drill had in its last run that could tell. */
export function listedMirrorsOf({ outcomes }: Pick<DrillRecord, "outcomes">): string[] {
  return outcomes.find(({ among }) => among.length > 0)?.among ?? [];
}

/** What keeps a drill failed: its last run, or that of any mirror that it still has. */
export function openFailures(record: DrillRecord, listed = listedMirrorsOf(record)): MirrorOutcome[] {
  return record.outcomes.filter(
    ({ mirror, verdict }, n) => verdict !== "passed" && (n === 0 || listed.includes(mirror)),
  );
}
