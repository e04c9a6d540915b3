import { FIRST_USER_OID } from "../../../postgres/catalog/on-disk.ts";
import { type IntegrityProbe, type ProbeMethod, runEachQuery, valuesOf } from "../probe.ts";
import { DIGEST_PRIME, type IndexFiles, type TableFiles, type TableScan } from "./job.ts";

/** The functions behind `=` and `<>` for text and char(n), on which a collation's version has no bearing. */
const TEXT_EQUALITY = "67|157|1048|1053";

/** SQL for whether an expression tree depends on one of these collations. */
export function usesCollations(tree: string, collations: Iterable<number>): string {
  return `${tree} ~ ':(op)?funcid (?!(?:${TEXT_EQUALITY}) )[^{]*:inputcollid (${["none", ...collations].join("|")}) '`;
}

/** SQL for whether it calls a function in SQL or a procedural language, which nothing holds to being immutable. */
export function callsUsersFunction(tree: string): string {
  return `exists (select from regexp_matches(${tree}, ':(?:op)?funcid ([0-9]+)', 'g') called
    where called[1]::oid >= ${FIRST_USER_OID} and (select probin is null from pg_proc where oid = called[1]::oid))`;
}

/**
 * Its parameters are the table, which rows belong, the index's count and digest, and below how many rows that belong a
 * difference is only a remark. Functions stand in for operators.
 */
const COUNT = `
  select pg_catalog.format('its %%s rows are not the %%s that belong in it', %3$s, pg_catalog.count(*)) as problem,
    case when pg_catalog.int8lt(pg_catalog.count(*), %5$s) then 'uncounted-indexes' end as remark
  from (select pg_catalog.int8mod(pg_catalog.int8pl(pg_catalog.int8mul(tid[0]::pg_catalog.int8, 16),
      pg_catalog.int8mod(tid[1]::pg_catalog.int8, 16)), ${DIGEST_PRIME}) as place
    from (select ctid::pg_catalog.text::pg_catalog.point as tid from only %1$s where %2$s offset 0) r) p
  having pg_catalog.int8ne(pg_catalog.count(*), %3$s) or pg_catalog.numeric_ne(%4$s,
    pg_catalog.sum(pg_catalog.int8mod(pg_catalog.int8mul(place, place), ${DIGEST_PRIME})))`;

/** A hash index leaves out NULLs. */
const countRows: ProbeMethod = {
  settings: "set local enable_indexscan = off; set local enable_bitmapscan = off; set local enable_seqscan = on",
  remarkIfRefused: "uncounted-indexes",
  batchSize: 50,
  query: (batch, tools) =>
    `select n, format($count$${COUNT}$count$, indrelid::regclass,
        concat_ws(' and ', '(' || pg_get_expr(indpred, indrelid) || ')', case amname when 'hash' then
          'pg_catalog.num_nulls(' || pg_get_indexdef(indexrelid, 1, false) || ') operator(pg_catalog.=) 0' end),
        covered, digest, excused_below) as sql
      from ${valuesOf(batch, tools, "covered, digest, excused_below")} join pg_index on indexrelid = p.oid::oid
        join pg_class c on c.oid = indexrelid join pg_am a on a.oid = c.relam`,
  fetch: runEachQuery,
};

/** Only the server can tell which rows belong in a selective index, so it counts them in the table. */
export function coverageProbes(table: TableFiles, { coverage }: TableScan): IntegrityProbe[] {
  return coverage.map(({ index, rows, digest }) => ({
    aspect: "indexes",
    oid: index.oid,
    cost: table.pages,
    examines: 0,
    method: countRows,
    argument: `${rows}, ${digest}, ${excusedBelow(index, rows)}`,
  }));
}

/**
 * A function that was replaced may explain rows in excess, but if as many or more belong, the index lacks one. That is for
 * amcheck to say of a B-tree, since it calls the function as the table's owner.
 */
function excusedBelow({ method, trustsFunction, isSelectionDrifted }: IndexFiles, rows: number): number {
  if (isSelectionDrifted || (trustsFunction && method === "btree")) return Number.MAX_SAFE_INTEGER;
  return trustsFunction ? rows : 0;
}
