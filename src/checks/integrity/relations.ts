import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { callsUsersFunction, usesCollations } from "./cross-check/coverage.ts";
import { type IndexFiles, type IndexMethod, STRETCH_PAGES, type TableFiles } from "./cross-check/job.ts";
import { type IntegrityProbe, type ProbeMethod, type ProbePlan, type RemarkId, valuesOf } from "./probe.ts";
import { NO_STAND_IN } from "./stand-ins.ts";
import { checkBtree, checkBtreeAndUniqueness, checkDownlinks, checkGin } from "./trees.ts";
import { readValues } from "./values.ts";

const BATCH = 200;
const [HEAP, BTREE, HASH, GIN] = [2, 403, 405, 2742];
const READABLE_INDEXES: Record<number, IndexMethod> = {
  [BTREE]: "btree",
  [HASH]: "hash",
  783: "gist",
  [GIN]: "gin",
  4000: "spgist",
};

/** The BRIN operator classes whose values are stored and sorted as signed integers. */
const INTEGER_SUMMARIES = `array(select oid from pg_opclass where oid < ${FIRST_USER_OID}
  and opcname ~ '^(int[248]|date|time|timestamp|timestamptz)_minmax_ops$')`;

/** Why an expression may give other results here than it did in production. */
interface ExpressionRisks {
  trustsFunction: boolean;
  isDrifted: boolean;
}

interface RelationFiles {
  oid: number;
  kind: string;
  method: number;
  path: string;
  isLogged: boolean;
  isPopulated: boolean;
  toast: number;
  frozenXid: number;
  oldestMultixact: number;
  /** Null if its file is missing. */
  pages: number | null;
  forks: [string, number][] | null;
  valid: boolean | null;
  collations: number[] | null;
  /** Of an index. */
  table: number | null;
  isSelective: boolean;
  /** The numbers of its table's columns, with 0 for an expression, such as `3 0 1`. */
  columns: string | null;
  keyCount: number | null;
  isUnique: boolean | null;
  /** Of what decides which rows it has, and of its expressions. */
  selection: ExpressionRisks | null;
  expressions: ExpressionRisks | null;
  summarizesIntegers: boolean;
  /** Of a table. */
  layout: string | null;
  /** Nothing is writing to its table: neither a prepared transaction nor, as in a catalog, our own workers. */
  isAtRest: boolean;
  remark: RemarkId | null;
  name: string | null;
}

/** Reading a page into the buffer pool verifies its header and checksum. */
const readPages: ProbeMethod = {
  batchSize: BATCH,
  query: (batch, tools) =>
    `select n, 'unreadable' as problem from ${valuesOf(batch, tools, "fork, first, last")}
      where ${tools.prefix}pg_prewarm(oid::oid, 'buffer', fork, first::int8, last::int8) < 0`,
};

const checkRows: ProbeMethod = {
  batchSize: BATCH,
  query: (batch, tools) =>
    `select n, format('block %s, row %s: %s', blkno, offnum, msg) as problem from ${valuesOf(batch, tools, "first, last")},
      lateral (select * from ${tools.prefix}verify_heapam(oid::oid, true, true, 'none', first::int8, last::int8) limit 1) v`,
};

/** SQL for a relation's pages, given its first file's path and size. As for the server, a short segment is the last. */
function pagesOf(path: string, bytes: string): string {
  const full = "pg_size_bytes(current_setting('segment_size'))";
  return `case when ${bytes} >= ${full} then (
      with recursive segment(number, size) as (select 0, ${bytes} union all
        select number + 1, (pg_stat_file(${path} || '.' || number + 1, true)).size from segment where size >= ${full})
      select sum(size)::int8 from segment) else ${bytes} end / current_setting('block_size')::int`;
}

/** Looking for a file is most of the listing's cost. */
const POSSIBLE_FORKS = `case relkind when 'S' then '{}'::text[] when 'i' then '{fsm}' else '{fsm,vm}' end
  || case relpersistence when 'u' then '{init}'::text[] end`;

/** SQL for the `ExpressionRisks` of an expression tree, if it is not empty. What a user's function compares is unknown. */
function risksOf(tree: string, drifted: Set<number>): string {
  const trustsFunction = callsUsersFunction(tree);
  return `case when ${tree} <> '' then json_build_object('trustsFunction', ${trustsFunction},
    'isDrifted', ${drifted.size > 0 ? `${usesCollations(tree, drifted)} or ${trustsFunction}` : false}) end`;
}

/** Sizes come from the files, since opening every relation would be slow, and would wait for any locked one. */
function listing({ shared, only, drifted }: RelationPlanOptions): string {
  const selection = `concat(indpred, case when relam = ${HASH} then indexprs end)`;
  return `
    with files as materialized (
      select c.oid, c.relkind, c.relam, c.relpersistence, c.relispopulated, c.relfrozenxid, c.relminmxid,
        c.reltoastrelid, c.relhasindex, pg_relation_filepath(c.oid) as path from pg_class c
      where c.relkind in ('r', 'm', 't', 'i', 'S') and c.relpersistence <> 't' and (${shared} or not c.relisshared)
        and ${NO_STAND_IN} and ${only ? `c.oid = any('{${only}}')` : true}),
    sized as materialized (
      select *, (pg_stat_file(path, true)).size as bytes, current_setting('block_size')::int as page,
        case when relpersistence = 'u' and relkind = 'r' then 'unlogged-tables'
          when not i.indisvalid then 'invalid-indexes'
          when relkind = 'i' and relam <> ${BTREE} then 'unchecked-indexes'
          when relkind in ('r', 'm') and relam <> ${HEAP} then 'unchecked-tables' end as remark
      from files left join (select indexrelid, indrelid, indisvalid, indcollation, indpred, indexprs,
        indkey, indnkeyatts, indisunique, indclass from pg_index) i on i.indexrelid = oid)
    select oid, relkind as kind, relam as method, indisvalid as valid, indcollation::oid[] as collations, remark,
      indrelid as table, indpred is not null or relam = ${HASH} as "isSelective", path, relpersistence = 'p' as "isLogged",
      ${risksOf(selection, drifted)} as selection, ${risksOf("indexprs::text", drifted)} as expressions,
      indkey::text as columns, indnkeyatts as "keyCount", indisunique as "isUnique",
      relkind = 'i' and relam <> ${BTREE} and indclass::oid[] <@ ${INTEGER_SUMMARIES} as "summarizesIntegers",
      case when relhasindex and bytes > 0 then array_to_string(array(select concat(attlen, attalign, atthasmissing)
        from pg_attribute where attrelid = oid and attnum > 0 order by attnum), ' ') end as layout,
      relispopulated as "isPopulated", relfrozenxid::text::float8 as "frozenXid",
      relminmxid::text::float8 as "oldestMultixact", reltoastrelid as toast,
      indrelid >= ${FIRST_USER_OID} and not array[indrelid, oid] && (array(
        select relation from pg_locks where pid is null and relation is not null)) as "isAtRest",
      case when remark is not null then oid::regclass::text end as name,
      (${pagesOf("path", "bytes")})::float8 as pages,
      (select json_agg(json_build_array(fork, size / page)) from unnest(${POSSIBLE_FORKS}) fork,
        pg_stat_file(path || '_' || fork, true) where size > 0 and (bytes > page or relkind <> 'i')) as forks
    from sized order by oid`;
}

export interface RelationPlanOptions {
  major: number;
  deep: boolean;
  /** Whether to include the catalogs that all databases share. */
  shared: boolean;
  drifted: Set<number>;
  /** The OIDs of the relations to examine, if not all. An index is held against its table if both are among them. */
  only?: readonly number[];
}

/** Every page of every fork, the rows of every heap, the order of every B-tree, and how they fit together. */
export async function planRelations(session: SqlSession, options: RelationPlanOptions): Promise<ProbePlan> {
  const relations = await session.wholeCatalog<RelationFiles>(listing(options));
  const byOid = new Map(relations.map((relation) => [relation.oid, relation]));
  const deepProbes = (relation: RelationFiles): IntegrityProbe[] =>
    relation.table === null ? valueProbes(relation, options) : keyProbes(relation, byOid.get(relation.table), options);
  return {
    probes: [
      ...relations.flatMap((each) => probesFor(each, options)),
      ...(options.deep ? relations.flatMap(deepProbes) : []),
    ],
    tables: tablesAmong(relations, options),
    remarks: relations.flatMap(({ remark, name }) => (remark && name ? { remark, name } : [])),
  };
}

/** Unlogged tables are emptied by any recovery. */
function tablesAmong(relations: RelationFiles[], options: RelationPlanOptions): TableFiles[] {
  const tables = new Map<number | null, TableFiles>();
  for (const relation of relations) {
    if (!hasRows(relation) || !relation.isLogged) continue;
    const { oid, path, pages, forks, toast, frozenXid, oldestMultixact, layout } = relation;
    tables.set(oid, {
      oid,
      path,
      pages: pages ?? 0,
      hasVisibilityMap: forks?.some(([fork]) => fork === "vm") ?? false,
      toast,
      frozenXid,
      oldestMultixact,
      layout,
      indexes: [],
      brins: [],
      opaque: [],
      searched: [],
    });
  }
  for (const index of relations) {
    const { oid, path } = index;
    const [table, method] = [tables.get(index.table), READABLE_INDEXES[index.method]];
    if (!table || !index.valid) continue;
    if (method) table.indexes.push(indexFilesOf(index, method, options));
    else if (index.summarizesIntegers && !index.isSelective && !index.expressions)
      table.brins.push({ oid, path, columns: leadingColumnsOf(index) });
    else table.opaque.push(oid);
    if (options.deep && method !== "btree" && table.pages > 0 && !isDrifted(index, options)) table.searched.push(oid);
  }
  return [...tables.values()];
}

function indexFilesOf(index: RelationFiles, method: IndexMethod, options: RelationPlanOptions): IndexFiles {
  const { oid, path, pages, isSelective, selection, expressions, keyCount } = index;
  return {
    oid,
    path,
    pages: pages ?? 0,
    method,
    isSelective,
    trustsFunction: selection?.trustsFunction ?? false,
    isSelectionDrifted: selection?.isDrifted ?? false,
    isDrifted: isDrifted(index, options) || Boolean(selection?.isDrifted || expressions?.isDrifted),
    columns: method === "btree" ? leadingColumnsOf(index) : [],
    keyCount: keyCount ?? 0,
    hasExpressions: expressions !== null,
    isUnique: index.isUnique ?? false,
  };
}

function leadingColumnsOf({ columns }: RelationFiles): number[] {
  const numbers = columns?.split(" ").map(Number) ?? [];
  const firstExpression = numbers.findIndex((number) => number < 1);
  return firstExpression < 0 ? numbers : numbers.slice(0, firstExpression);
}

function isDrifted({ collations }: RelationFiles, { drifted }: RelationPlanOptions): boolean {
  return collations?.some((collation) => drifted.has(collation)) ?? false;
}

function hasRows({ kind, method }: RelationFiles): boolean {
  return method === HEAP && kind !== "S";
}

function treeCheckFor({ method, valid }: RelationFiles, { major, deep }: RelationPlanOptions): ProbeMethod | undefined {
  if (!valid) return undefined;
  if (method === BTREE) return major >= 17 ? checkBtreeAndUniqueness : checkBtree;
  return method === GIN && deep && major >= 18 ? checkGin : undefined;
}

function rangesOf(pages: number): [first: number, last: number][] {
  const ranges: [number, number][] = [];
  for (let first = 0; first < pages; first += STRETCH_PAGES)
    ranges.push([first, Math.min(first + STRETCH_PAGES, pages) - 1]);
  return ranges;
}

function probesFor(relation: RelationFiles, options: RelationPlanOptions): IntegrityProbe[] {
  const { major, deep } = options;
  const { oid, forks } = relation;
  const probe = (how: ProbeMethod, pages: number, argument: string, more: Partial<IntegrityProbe>): IntegrityProbe => {
    return Object.assign({ aspect: "pages" as const, oid, cost: pages, examines: pages, method: how, argument }, more);
  };
  const probes = (forks ?? []).map(([fork, pages]) => probe(readPages, pages, `'${fork}', 0, ${pages - 1}`, { fork }));
  // Asking for the first page of a missing file brings the server's own account of it.
  const pages = relation.pages ?? 1;
  const checkTree = treeCheckFor(relation, options);
  if (checkTree) {
    const isSmall = pages <= STRETCH_PAGES;
    const drifted = isDrifted(relation, options);
    probes.push(probe(checkTree, pages, `${deep}, ${isSmall}`, { aspect: "indexes", examines: 1, drifted }));
    if (isSmall) return probes;
  }
  for (const [first, last] of rangesOf(pages)) {
    const [size, range] = [last - first + 1, `${first}, ${last}`];
    const canCheckRows = hasRows(relation) && major >= 14;
    const more = checkTree ? ({ lastBlock: last, aspect: "indexes", examines: 0 } as const) : { lastBlock: last };
    probes.push(canCheckRows ? probe(checkRows, size, range, more) : probe(readPages, size, `'main', ${range}`, more));
  }
  return probes;
}

/** A walk along a B-tree's levels does not show that a search from its root arrives at the right page. */
function keyProbes(
  index: RelationFiles,
  table: RelationFiles | undefined,
  options: RelationPlanOptions,
): IntegrityProbe[] {
  const { oid, method, valid, pages, isAtRest } = index;
  if (method !== BTREE || !valid || !table?.pages || isDrifted(index, options)) return [];
  // With one page besides the metapage there is nothing to descend.
  if (!isAtRest || !pages || pages <= 2) return [];
  return [{ aspect: "indexes", oid, cost: pages, examines: 0, method: checkDownlinks, argument: "true, false" }];
}

function valueProbes(relation: RelationFiles, { major }: RelationPlanOptions): IntegrityProbe[] {
  const { oid, kind, pages, isPopulated } = relation;
  if (!pages || !hasRows(relation) || kind === "t" || !isPopulated) return [];
  const probe = { aspect: "pages", oid, examines: 0, method: readValues } as const;
  // PostgreSQL 13 cannot scan a range of blocks.
  if (major < 14) return [{ ...probe, cost: pages, argument: "null, null" }];
  return rangesOf(pages).map(([first, last]) => ({
    ...probe,
    cost: last - first + 1,
    lastBlock: last,
    argument: `${first}, ${last}`,
  }));
}
