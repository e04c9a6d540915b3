import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { groupBy } from "../core/group-by.ts";
import { type PastCensuses, readPastCensuses } from "../evidence/history/censuses.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { type Baseline, type CountedTable, censusSchema } from "../result/census.ts";
import { drillRecordSchema, mergeRecords } from "../result/drill-record.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { damagedState, readCopies, type StateCopies, StateOutOfReach, writeState } from "./store.ts";
import { recallRecord } from "./turn.ts";

const NAME = "drift";
/** Targets and mirrors stand at different points, and each needs a census that is no later than itself. */
const MOST_CENSUSES = 8;

/** A run needs one of them, and those of 20,000 tables take a second to parse and write. Older documents have them unpacked. */
const packedTablesSchema = z.union([z.string(), censusSchema.shape.tables.transform(pack)]);

const documentSchema = z.object({
  censuses: z.array(censusSchema.extend({ order: z.number(), tables: packedTablesSchema })),
  baselines: drillRecordSchema.shape.baselines,
});

type KeptBaselines = z.infer<typeof documentSchema>;
type DriftingDrill = KeptDrill & Pick<DrillSpec, "checks">;

/** What a `drift` check compares with at the point `at`. */
export async function recallBaseline(
  drill: DriftingDrill,
  check: string,
  at: number,
  signal: AbortSignal,
): Promise<Baseline> {
  const { kept, copies } = await readBaselines(drill, signal);
  let own = censusesFor(check, kept, drill);
  if (own.length === 0) {
    if (copies.bucketFault && copies.values.length === 0) throw new StateOutOfReach(copies.bucketFault);
    const { record } = await recallRecord(drill, [], signal);
    const former = mergeRecords([record, kept]).baselines.find((each) => each.check === check);
    if (!former) return { kind: "none" };
    // A pass may have reached the history though its baseline could not be written.
    own = censusesFor(check, packed(await readPastCensuses(drill, signal)), drill);
    if (own.length === 0) return { kind: "lost", since: former.order };
  }
  const [census] = own.filter((each) => each.at <= at).sort((a, b) => b.at - a.at);
  return census ? { kind: "found", census: { ...census, tables: unpack(census.tables, drill) } } : { kind: "later" };
}

/**
 * Adds what a sound run saw. With nothing to add it still takes the baselines out of an older history, which must
 * happen before retention deletes them, and gives the bucket any that it has missed.
 */
export async function keepBaselines(
  drill: DriftingDrill,
  seen: PastCensuses["censuses"],
  signal: AbortSignal,
): Promise<void> {
  if (!drill.checks.some(({ type }) => type === "drift")) return;
  const { kept, copies } = await readBaselines(drill, signal);
  const { newest, merged } = copies.revisions;
  const bucketIsBehind = drill.upload !== undefined && !copies.bucketFault && merged < newest;
  const isStored = copies.values.length > 0 && !bucketIsBehind;
  // An empty document would later be taken for proof that a bucket which could not be read has nothing.
  const isUnknown = copies.bucketFault !== null && kept.censuses.length === 0;
  if (seen.length === 0 && (isStored || isUnknown)) return;
  await writeState(drill, NAME, merge([kept, packed({ censuses: seen, baselines: [] })]), signal, copies);
}

async function readBaselines(
  drill: KeptDrill,
  signal: AbortSignal,
): Promise<{ kept: KeptBaselines; copies: StateCopies<KeptBaselines> }> {
  const copies = await readCopies(drill, NAME, documentSchema, signal);
  if (copies.damage[0]) throw copies.damage[0];
  if (copies.values.length > 0) return { kept: merge(copies.values), copies };
  const readable = copies.bucketFault ? { ...drill, upload: undefined } : drill;
  return { kept: merge([packed(await readPastCensuses(readable, signal))]), copies };
}

/** For each check, the census of the latest point and those of the latest runs. */
function merge(all: readonly KeptBaselines[]): KeptBaselines {
  const newestFirst = all.flatMap(({ censuses }) => censuses).sort((a, b) => b.order - a.order);
  const censuses = [...groupBy(newestFirst, ({ check }) => [check]).values()].flatMap((own) => {
    const distinct = own.filter(({ at }, n) => own.findIndex((other) => other.at === at) === n);
    const furthest = Math.max(...distinct.map(({ at }) => at));
    return distinct.filter(({ at }, n) => n < MOST_CENSUSES - 1 || at === furthest);
  });
  return { censuses, baselines: mergeRecords(all).baselines };
}

/** A check that has been renamed goes on from its old name's, or the new name would adopt any damage. */
function censusesFor(check: string, { censuses }: KeptBaselines, { checks }: DriftingDrill): KeptBaselines["censuses"] {
  const own = censuses.filter((census) => census.check === check);
  if (own.length > 0) return own;
  const [orphan] = censuses
    .filter((census) => !checks.some(({ name }) => name === census.check))
    .sort((a, b) => b.order - a.order);
  return censuses.filter((census) => census.check === orphan?.check);
}

function packed({ censuses, baselines }: PastCensuses): KeptBaselines {
  return { baselines, censuses: censuses.map((census) => ({ ...census, tables: pack(census.tables) })) };
}

function pack(tables: CountedTable[]): string {
  return gzipSync(JSON.stringify(tables), { level: 1 }).toString("base64");
}

function unpack(tables: string, drill: KeptDrill): CountedTable[] {
  try {
    return censusSchema.shape.tables.parse(JSON.parse(gunzipSync(Buffer.from(tables, "base64")).toString()));
  } catch {
    throw damagedState(drill, NAME);
  }
}
