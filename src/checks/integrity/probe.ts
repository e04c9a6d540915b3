import type pg from "pg";
import { batch as runTogether } from "../../postgres/sql-session.ts";
import type { GreatestValue, TableFiles } from "./cross-check/job.ts";
import type { InspectionTools } from "./tools.ts";

/** The built-in checks, each one row of the report. */
export const ASPECTS = ["pages", "indexes", "sequences", "constraints"] as const;
export type IntegrityAspect = (typeof ASPECTS)[number];

/** One object, or part of one, to examine. */
export interface IntegrityProbe {
  aspect: IntegrityAspect;
  /** The relation to name when something is wrong. */
  oid: number;
  /** The table that it opens, if that is a part of the one named. */
  reads?: number;
  /** Set if it reads another fork than the main one. */
  fork?: string;
  /** Set if it reads one stretch of the main fork. */
  lastBlock?: number;
  /** Roughly how many pages it reads. */
  cost: number;
  /** How much it adds to its aspect's `examined`. */
  examines: number;
  method: ProbeMethod;
  /** SQL that the method builds its query from. */
  argument: string;
  /** An index whose order depends on a collation that this sandbox may implement differently. */
  drifted?: boolean;
  /** Whether the scan of the table that it `reads` shows that it would find nothing. */
  isSettledBy?(greatest: GreatestValue[]): boolean;
  /** This probe only screens: for each of its rows, the probe made here decides, if one is needed. */
  closerLook?(row: ProbeRow): IntegrityProbe | undefined;
}

export interface ProbeRow {
  /** The probe's place in its batch, from 0. */
  n: number;
  problem?: string;
  /** Set if it is only to be reported. */
  remark?: RemarkId | null;
}

export interface ProbeMethod {
  /** Statements that go before the query. */
  settings?: string;
  /** The server may refuse the query itself for an unusual index, which then goes without. */
  isOptional?: boolean;
  /** The query runs users' functions, so an error that is not about corruption proves nothing, and is only reported. */
  remarkIfRefused?: RemarkId;
  /** How many probes may share one query. */
  batchSize: number;
  /** A query with a row for each thing found. */
  query(batch: IntegrityProbe[], tools: InspectionTools): string;
  /** Runs a query whose rows must be worked out here. */
  fetch?(client: pg.Client, text: string): Promise<ProbeRow[]>;
}

/** Probes whose argument is a whole query that gives `problem` and `remark`. */
export function unionOf(batch: IntegrityProbe[]): string {
  return batch.map(({ argument }, n) => `select ${n} as n, * from (${argument}) q`).join(" union all ");
}

/** Probes whose argument is the values of `columns`, which follow `n` and `oid` in the query's `p`. */
export function valuesOf(batch: IntegrityProbe[], { standIns }: InspectionTools, columns: string): string {
  const rows = batch.map(({ oid, argument }, n) => `(${n}, ${standIns.get(oid) ?? oid}, ${argument})`);
  return `(values ${rows.join(", ")}) p(n, oid, ${columns})`;
}

/** Users' functions need the database's own search path. Names were printed without `pg_catalog`, so that goes first. */
const USERS_PATH = `select set_config('search_path', concat_ws(', ', 'pg_catalog', nullif(reset_val, '')), true)
  from pg_settings where name = 'search_path'`;

/** For a query whose rows each have the `sql` that does a probe's work. */
export async function runEachQuery(client: pg.Client, text: string): Promise<ProbeRow[]> {
  const queries: { n: number; sql: string }[] = (await runTogether(client, text)).at(-1)?.rows ?? [];
  const results = await runTogether(client, [USERS_PATH, ...queries.map(({ sql }) => sql)].join(";"));
  return queries.flatMap(({ n }, at) => results[at + 1]?.rows.map((row) => ({ ...row, n })) ?? []);
}

/** What a look at one database's catalog yields. */
export interface ProbePlan {
  probes: IntegrityProbe[];
  /** To be held against their indexes, their visibility maps and the commit log. */
  tables?: TableFiles[];
  /** Each with the name of the object that it is about. */
  remarks: { remark: RemarkId; name: string }[];
}

/** Things that are reported and fail nothing. The names of the objects follow each. */
export const REMARKS = {
  "unlogged-tables": "Unlogged tables come back empty from any recovery",
  "invalid-indexes": "Invalid indexes serve no query and were not checked",
  "unchecked-indexes": "Indexes other than B-trees had their pages read, but their structure was not checked in full",
  "uncompared-indexes": "The keys in these indexes were not compared with their rows in full",
  "uncounted-indexes":
    "The conditions of these indexes raise an error here, or select other rows than they hold, which a function or a collation could explain",
  "unchecked-tables": "Tables with their own access method had their pages read, but their rows were not checked",
  "collation-drift":
    "The sandbox has another version of a collation than the one recorded; a real recovery there would need REINDEX",
  "sequences-behind": "Sequences are behind their columns, though they would not soon repeat a key",
  "unvalidated-constraints": "Constraints that are NOT VALID were not checked against the rows",
  "unchecked-constraints": "Temporal constraints were not checked against the rows",
  "locked-relations":
    "Locks of prepared transactions, which a real recovery must resolve, kept the sequences or constraints of these tables from being checked",
  "unchecked-databases": "Databases that are half dropped were not checked",
} as const;
export type RemarkId = keyof typeof REMARKS;
