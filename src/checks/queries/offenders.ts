import type { SqlSession } from "../../postgres/sql-session.ts";
import { MAX_SAMPLES } from "../check.ts";
import { COUNT } from "./fragments.ts";

/** What `labels` calls the result of `offenders`. The name is odd so that it hides none of the user's tables. */
export const OFFENDERS = "pgrehearse_offenders";

export interface OffenderQuery {
  /** A query with one row for each violation. */
  offenders: string;
  /** A query that counts the rows examined. */
  examined?: string;
  /** A query that shows offenders; by default their `label` column. */
  labels?: string;
  /** Common table expressions that the others share. */
  shared?: string;
}

/** Counts and samples offenders in one statement, so that the search runs once and only ten rows leave the server. */
export async function countOffenders(
  session: SqlSession,
  { offenders, examined = "0", labels = `select label from ${OFFENDERS}`, shared }: OffenderQuery,
  values: unknown[] = [],
): Promise<{ examined: number; violations: number; samples: string[] }> {
  const found = await session.one(
    `with ${shared ? `${shared},` : ""} ${OFFENDERS} as materialized (${offenders})
    select (${examined}) as examined, n, case when n > 0 then array(${labels} limit ${MAX_SAMPLES}) end as samples
    from (select ${COUNT} as n from ${OFFENDERS}) total`,
    values,
  );
  return {
    examined: Number(found.examined),
    violations: Number(found.n),
    samples: found.samples?.filter(Boolean) ?? [],
  };
}
