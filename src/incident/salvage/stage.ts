import pg from "pg";
import { describeError, machineFault } from "../../postgres/query-errors.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { inRunsOf, TABLES_IN_SUBTRANSACTION } from "../grouping.ts";
import type { DroppedColumn, ParentReference, SavedTable } from "./capture.ts";
import { ScratchTable } from "./scratch.ts";
import {
  type ColumnDefinition,
  counterpart,
  keyOf,
  mismatchOf,
  namesOver,
  readShapes,
  rowText,
  type TableDefinition,
} from "./shape.ts";
import { hasMoves, IS_REPLACED, joinAcrossSteps, MOVES_TABLE, numberTangles } from "./tangles.ts";
import { newTriggersOf, readActiveTriggers } from "./triggers.ts";

/** A damaged table's rows, in a temporary table beside the latest copy's. The patch has the same one. */
export interface StagedTable {
  /** The temporary table. Its rows are numbered by `n`; `good` is the row before the damage and `bad` after. */
  rows: string;
  /** Its place among the staged tables. */
  index: number;
  /** The table as it is now, or as it last was if it is gone. */
  table: TableDefinition;
  /** The table as it was when its rows were saved. */
  saved: TableDefinition;
  /** Each `schema.table`, then or now, through which its rows can be read or written: its own, its parents' and its partitions'. */
  names: string[];
  /** Left out by `--table` or `--exclude-table`, which is a reason to refuse it. */
  isExcluded: boolean;
  /** The fields that were saved and that it still has, under today's names. */
  fields: ColumnDefinition[];
  key: ColumnDefinition[];
  /** Triggers that it did not have during the damage. */
  newTriggers: string[];
  references: ParentReference[];
  /** That of `good` and `bad`. If it is refused, every field is text, under the name that it was saved with. */
  rowType: RowType;
  /** Some of its rows are large enough for TOAST. */
  isLarge: boolean;
  refused: string | null;
}

/** Tables with the same columns share one, since the server goes through all the types in use at each change of schema. */
export interface RowType {
  name: string;
  definition: string;
}

/** What staging keeps from one table to the next. */
interface Workbench {
  session: SqlSession;
  versions: ScratchTable;
  moves: ScratchTable;
  /** By their columns. */
  rowTypes: Map<string, RowType>;
}

const TOAST_BYTES = 2000;
/** Beyond this many, taking each field from a version by itself is slower than spreading it. */
const FEW_FIELDS = 16;

/** A dropped column, with its values in the temporary table `values`: `n`, the key as k0, k1…, and `value`. */
export interface LostColumn extends DroppedColumn {
  staged: StagedTable;
  values: string;
}

/** Each table's rows are numbered from its index times this, so that one number names a row of any table. */
export const NUMBERS = 10_000_000_000;

export interface StagingRules {
  ledgerColumns(names: string[]): string[];
  /** The reason, if the user has left out a table that goes by one of these names. */
  excludes(names: string[]): string | null;
}

/** Stages each table against its own later self or, if that is gone, the table that has its name. */
export async function stageAll(
  session: SqlSession,
  captured: readonly SavedTable[],
  rules: StagingRules,
): Promise<StagedTable[]> {
  const oids = captured.flatMap(({ shape }) => [shape.oid, `to_regclass(${pg.escapeLiteral(shape.sql)})`]);
  const shapes = await readShapes(session, `c.oid in (select unnest(array[${oids}]::oid[]))`);
  const byOid = new Map(shapes.map((shape) => [shape.oid, shape]));
  const byName = new Map(shapes.map((shape) => [shape.sql, shape]));
  // One for all, since a dropped table's locks are held until the transaction ends.
  await session.client.query(`
    create temp table salvage_versions (step int, added bool, place oid, pair int8, key text collate "C", content text collate "C");
    alter table salvage_versions alter content set storage external;
    ${MOVES_TABLE}`);
  const [versions, moves] = [new ScratchTable(session, "salvage_versions"), new ScratchTable(session, "salvage_moves")];
  const bench: Workbench = { session, versions, moves, rowTypes: new Map() };
  const triggers = await readActiveTriggers(session, shapes);
  const all: StagedTable[] = [];
  const unreadable = new Map<SavedTable, string>();
  for (const run of inRunsOf(TABLES_IN_SUBTRANSACTION, captured)) {
    const [first, knownTypes] = [all.length, bench.rowTypes.size];
    await session.client.query("savepoint staging");
    while (all.length < first + run.length) {
      const table = run[all.length - first] as SavedTable;
      const now = byOid.get(table.shape.oid) ?? byName.get(table.shape.sql);
      const newTriggers = now ? newTriggersOf(now, triggers, table.triggers) : [];
      try {
        all.push(
          await stage(bench, table, { now, newTriggers, index: all.length + 1, fault: unreadable.get(table) }, rules),
        );
      } catch (error) {
        const isInvalid = error instanceof pg.DatabaseError && /^2[23]/.test(error.code ?? "");
        if (!isInvalid || machineFault(error, "") || unreadable.has(table)) throw error;
        unreadable.set(table, `a saved value is no longer valid for its type (${describeError(error)})`);
        await session.client.query("rollback to staging");
        all.length = first;
        bench.rowTypes = new Map([...bench.rowTypes].slice(0, knownTypes));
      }
    }
    await session.client.query("release staging");
  }
  await session.client.query("drop table salvage_versions, salvage_moves");
  return all;
}

async function stage(
  bench: Workbench,
  captured: SavedTable,
  {
    now,
    newTriggers,
    index,
    fault,
  }: Pick<StagedTable, "newTriggers" | "index"> & { now?: TableDefinition; fault?: string },
  { ledgerColumns, excludes }: StagingRules,
): Promise<StagedTable> {
  const { session } = bench;
  const { shape } = captured;
  const table = now ?? shape;
  const fields = shape.fields.flatMap((field) => counterpart(field, shape, table) ?? []);
  const covering = [shape, table].flatMap(namesOver);
  const exclusion = excludes(covering);
  const staged = {
    rows: `salvage_${index}`,
    index,
    table,
    saved: shape,
    names: [...covering, ...shape.partitionNames, ...table.partitionNames],
    isExcluded: exclusion !== null,
    fields,
    key: keyOf(table),
    newTriggers,
    references: captured.references,
  };
  const copies = captured.files.map((file) => `copy salvage_versions from '${file}' (format binary)`);
  await bench.versions.refill(copies);
  const found =
    await session.one<SavedVersions>(`select coalesce(max(octet_length(content)) > ${TOAST_BYTES}, false) as "isLarge",
    coalesce(min(step) = max(step), true) as "isOneStep", coalesce(bool_or(added) and bool_or(not added), false) as "hasBothSides"
    from salvage_versions`);

  const unmatched = ledgerColumns(staged.names).find((name) => !fields.some((field) => field.name === name));
  let refused = exclusion ?? captured.refused ?? refusalOf(shape, now);
  refused ??= unmatched ? `its saved rows cannot be matched with the ledger of erasures by ${unmatched}` : null;
  refused ??= fault ?? null;
  const columns = shape.fields.map((field) => (refused ? `${field.sql} text` : typedField(staged, field)));
  const loaded = { ...staged, rowType: await rowTypeOf(bench, columns), isLarge: found.isLarge, refused };
  const hasRekeyed = shape.key.length > 0 && found.hasBothSides && (await hasMoves(session));
  if (hasRekeyed && !found.isOneStep) await joinAcrossSteps(session);
  const isSimple = shape.key.length > 0 && found.isOneStep && !hasRekeyed;
  const mayTangle = found.hasBothSides && (!isSimple || staged.key.some(({ hasVariants }) => hasVariants));
  const statements = [
    define(loaded),
    isSimple ? foldSimply(loaded) : fold(loaded, captured),
    refused ? "" : indexed(loaded),
    analyze(loaded),
  ];
  await session.client.query(statements.join("\n"));
  if (refused) await session.query(`update ${staged.rows} set conflict = $1`, [refused]);
  else if (mayTangle && (await numberTangles(session, bench.moves, staged))) await session.query(analyze(loaded));
  const [dropped] = captured.droppedColumns;
  if (!refused && dropped) {
    const same = `${rowText("(good)", fields)} = ${rowText("(bad)", fields)}`;
    await session.query(
      `delete from ${staged.rows} where undo = 'update' and since >= ${dropped.step} and not interleaved and ${same}`,
    );
  }
  return loaded;
}

interface SavedVersions {
  isLarge: boolean;
  isOneStep: boolean;
  /** Some were removed and some added, without which no key can have changed hands. */
  hasBothSides: boolean;
}

async function rowTypeOf({ session, rowTypes }: Workbench, columns: readonly string[]): Promise<RowType> {
  const layout = columns.join(", ");
  const known = rowTypes.get(layout);
  if (known) return known;
  const name = `salvage_row_${rowTypes.size + 1}`;
  const rowType = { name, definition: `create temp table ${name} (${layout}) on commit drop;` };
  await session.client.query(rowType.definition);
  rowTypes.set(layout, rowType);
  return rowType;
}

function refusalOf(was: TableDefinition, now: TableDefinition | undefined): string | null {
  if (!now) return "the table has been dropped; bring it back in production, and salvage once that is archived";
  if (now.unsupported) return now.unsupported;
  if (now.isView) return "it is a materialized view; refresh it";
  if (was.key.length === 0) return "it has no primary key, so its rows cannot be told apart";
  const required = now.fields.find(
    (field) =>
      field.notNull &&
      !field.default &&
      !field.sequence &&
      !field.generated &&
      !was.fields.some((old) => counterpart(old, was, now) === field),
  );
  return mismatchOf(was, now) ?? (required ? `its new column ${required.name} needs a value` : null);
}

type StagedShape = Pick<StagedTable, "saved" | "table">;

/** A dropped column keeps its place in the saved text, but is never written. */
function typedField(staged: StagedShape, field: ColumnDefinition): string {
  const now = counterpart(field, staged.saved, staged.table);
  return now ? `${now.sql} ${now.type}` : `${droppedName(staged, field)} text`;
}

/** Its own name, quoted, unless another column has taken that. */
export function droppedName({ table }: StagedShape, { name, sql, number }: ColumnDefinition): string {
  const isTaken = table.fields.some((field) => field.name === name);
  return isTaken ? pg.escapeIdentifier(`dropped_${number}_${name}`) : sql;
}

/** Spreads a staged row's two versions into `g` and `b`. Taking each field from a wide row by itself is far slower. */
export const BOTH_VERSIONS = "unnest(array[s.good]) g, unnest(array[s.bad]) b";

/** Whether reading a version's fields one by one would be slow. A large one is fetched from TOAST again for each. */
export function isWide({ isLarge, fields }: StagedTable): boolean {
  return isLarge || fields.length > FEW_FIELDS;
}

/** A version made of these values, in a query on BOTH_VERSIONS. Dropped columns keep those of `from`. */
export function versionOf(staged: StagedTable, from: "g" | "b", value: (field: ColumnDefinition) => string): string {
  const { rowType, saved, table } = staged;
  const values = saved.fields.map((field) => {
    const now = counterpart(field, saved, table);
    return now ? value(now) : `${from}.${droppedName(staged, field)}`;
  });
  return `row(${values.join(",\n    ")})::${rowType.name}`;
}

/**
 * The damage to a row began in the step `since` and ended in `step`, in the partition `place`. Later work wrote the
 * columns `written`, and `contested` names the damaged among them. Merging alters `good` and `bad`, so they are kept first.
 * `doubt` says why a value that a trigger keeps may be wrong; a row that is staged only for that has `none` to undo.
 */
export function define({ rows, rowType: { name: type }, isLarge }: StagedTable): string {
  // Compressing would take longer than all else that is done with them.
  const storage = ["good", "bad", "first_good", "first_bad"].map((version) => `alter ${version} set storage external`);
  return `create temp table ${rows} (n bigint, undo text, good ${type}, bad ${type}, tangle bigint, conflict text,
  interleaved bool, since int, step int, place oid, saved_key text collate "C", rekeyed bool, doubt text,
  written int2[], contested text, first_good ${type}, first_bad ${type}) on commit drop;${isLarge ? `\nalter table ${rows} ${storage.join(", ")};` : ""}`;
}

/** Run once the rows are staged, so that the rows which PostgreSQL refuses are found quickly. */
export function indexed({ rows }: StagedTable): string {
  return `create index on ${rows} (n);`;
}

/** No plan depends on the statistics of its other columns. */
export function analyze({ rows }: StagedTable): string {
  return `analyze ${rows} (n, undo, tangle, conflict, saved_key, rekeyed, doubt, written);`;
}

const UNDO = "case when bad is null then 'insert' when good is null then 'delete' else 'update' end";
const [WAS, BECAME] = ["min(content) filter (where not added)", "min(content) filter (where added)"];

/** Folds the versions from all steps into one `good` and one `bad` for each row. Lower ids get lower numbers, and so the first claim to a seat. */
function fold({ rows, index, rowType: { name: type } }: StagedTable, { shape, last }: SavedTable): string {
  // A row is no different for having lost a column between two steps.
  const blanks = shape.fields.flatMap((field, at) => (counterpart(field, shape, last) ? [] : at + 1));
  const comparable = (text: string): string =>
    blanks.length === 0
      ? text
      : `case when ${text} is not null then array(select value from json_each_text(to_json(${text}::${type})) with ordinality f(name, value, at)
        where at not in (${blanks}) order by at) end`;
  return `
    with ${shape.key.length > 0 ? byKey(comparable) : BY_CONTENT}
    insert into ${rows}
    select ${index * NUMBERS} + row_number() over (order by length(key), key),
      ${UNDO},
      good::${type}, bad::${type}, null, null, interleaved, since, step, place, key, rekeyed
    from damage;`;
}

/** The same with one sort, where all versions are of one step and no row changed its key. */
function foldSimply({ rows, index, rowType: { name: type } }: StagedTable): string {
  return `
    insert into ${rows}
    select n, ${UNDO}, good::${type}, bad::${type}, case when is_replaced and num_nonnulls(good, bad) = 2 then n end,
      null, false, step, step, place, key, false
    from (
      select ${index * NUMBERS} + row_number() over (order by length(key), key) as n, key, min(step) as step, max(place::int8) as place,
        ${WAS} as good, ${BECAME} as bad, ${IS_REPLACED} as is_replaced
      from salvage_versions group by length(key), key having ${WAS} is distinct from ${BECAME}) damage;`;
}

/**
 * An update that changed the key shows as one key gone and another come; the pair's number joins them again, unless
 * another row had either key in some step. A row that the damage made and removed is no damage, unless someone edited it
 * in between: then their version is listed. So is any other version of theirs that a later step removed, or that had
 * taken a freed key.
 */
const byKey = (comparable: (text: string) => string): string => `
  steps as (
    select key, step, ${WAS} as was, ${BECAME} as became,
      max(pair) filter (where not added) as left_as, max(pair) filter (where added) as came_as, max(place::int8) as place
    from salvage_versions group by key, step),
  chained as materialized (
    select key, step, place, was, became as bad, left_as, first_value(step) over w as since,
      first_value(was) over w as good, first_value(came_as) over w as came_as,
      came_as as last_came_as, first_value(left_as) over w as first_left_as,
      lag(step) over w is not null and lag(${comparable("became")}) over w is distinct from ${comparable("was")} as broken,
      lag(became) over w is null as was_free, lead(step) over w is null as last
    from steps where was is distinct from became window w as (partition by key order by step)),
  folded as materialized (
    select * from (select *, bool_or(broken) over (partition by key) as interleaved from chained) c
    where last and (good is distinct from bad or interleaved)),
  rekeyed as materialized (
    select distinct on (g.key) g.key as gone, b.key as come, g.good, b.bad, least(g.since, b.since) as since,
      g.interleaved or b.interleaved or g.left_as in (select left_as from folded where interleaved) as interleaved, b.step, b.place
    from folded g join folded b on b.came_as = g.left_as
    where g.left_as > 0 and b.came_as > 0 and g.bad is null and b.good is null and num_nonnulls(g.good, b.bad) = 2
      and g.first_left_as = g.left_as and b.last_came_as = b.came_as order by g.key),
  damage as (
    select key, case when bad is null then coalesce(good, was) else good end as good, bad,
      interleaved or left_as > 0 and left_as in (select came_as from folded where interleaved) as interleaved, since, step, place,
      false as rekeyed from folded f
    where not exists (select from rekeyed where gone = f.key) and not exists (select from rekeyed where come = f.key)
    union all select gone, good, bad, interleaved, since, step, place, true from rekeyed
    union all select key, was, bad, true, step, step, place, false from chained
    where broken and was is not null and (was_free or bad is null) and not (last and good is null and bad is null))`;

/** Without a key, only the number of rows with each content is known. */
const BY_CONTENT = `
  balance as (select content, sum(case when added then 1 else -1 end) as gain from salvage_versions group by content),
  damage as (
    select content as key, case when gain < 0 then content end as good, case when gain > 0 then content end as bad,
      false as interleaved, 0 as since, 0 as step, 0 as place, false as rekeyed
    from balance, generate_series(1, abs(gain)))`;
