import type { SqlSession } from "../../postgres/sql-session.ts";
import type { ScratchTable } from "./scratch.ts";
import { asKeyValue, type ColumnDefinition } from "./shape.ts";

/** Scratch space for `numberTangles`. */
export const MOVES_TABLE = 'create temp table salvage_moves (pair int8, key text collate "C", id int)';

/** A condition on the versions of one key in one step: they are not those of one row. */
export const IS_REPLACED = "not (bool_or(added) and bool_or(not added) and min(pair) = max(pair) and min(pair) <> 0)";
const MOVED = "select pair from salvage_versions where pair > 0 group by pair having min(key) <> max(key)";

/** Whether any row changed its key. */
export async function hasMoves(session: SqlSession): Promise<boolean> {
  return (await session.one<{ moved: boolean }>(`select count(*) > 0 as moved from (${MOVED}) m`)).moved;
}

/** A rewrite between two steps gives a row's later versions another number. What one step left and the next found is one row. */
export async function joinAcrossSteps(session: SqlSession): Promise<void> {
  const { rows: links } = await session.query<{ left: number; found: number }>(`
    select before::float8 as left, pair::float8 as found from (
      select pair, added, lag(pair) over w as before, lag(added) over w and lag(content) over w = content as is_untouched
      from salvage_versions window w as (partition by key order by step, added)) v
    where not added and is_untouched and before > 0 and pair > 0 and before <> pair`);
  if (links.length === 0) return;
  const rows = new DisjointSets(links.reduce((most, { left, found }) => Math.max(most, left, found), 0) + 1);
  for (const { left, found } of links) rows.join(found, left);
  await session.query(
    `update salvage_versions set pair = root from unnest($1::int[]) with ordinality r(root, nth)
    where nth = pair + 1 and root <> pair`,
    [`{${rows.roots()}}`],
  );
}

/**
 * Rows are staged by key, and the damage may have handed a key from one row to another, as `set id = id + 1` or a
 * delete and an insert do. Such a staged row has two different rows for its versions, so nothing may be merged into it.
 * And undoing only some keys of a chain would lose one row and double another. So each chain gets a number, `tangle`,
 * and is undone whole or not at all. Returns whether there may be any.
 */
export async function numberTangles(
  session: SqlSession,
  moves: ScratchTable,
  { rows, key }: { rows: string; key: readonly ColumnDefinition[] },
): Promise<boolean> {
  const replaced = await session.query(`
    update ${rows} set tangle = n where undo = 'update' and not rekeyed and saved_key in (
      select key from salvage_versions group by key, step
      having ${IS_REPLACED})`);
  const moved = await moves.refill([
    `insert into salvage_moves select pair, key, dense_rank() over (order by key)::int as id
      from (select distinct pair, key from salvage_versions where pair in (${MOVED})
        ${key.some(({ hasVariants }) => hasVariants) ? `union all ${sharingEqualKeys(rows, key)}` : ""}) moved`,
  ]);
  if (moved > 0) {
    const { keys } = await session.one<{ keys: number }>("select max(id) as keys from salvage_moves");
    const chains = new DisjointSets(keys + 1);
    const links = "select id, min(id) over (partition by pair) from salvage_moves";
    await session.stream<[number, number]>(links, ([one, other]) => chains.join(one, other));
    await session.query(
      `with member as (
        select distinct n, chain from ${rows} join salvage_moves on key = saved_key
        join unnest($1::int[]) with ordinality c(chain, nth) on nth = id + 1),
      numbered as (select n, min(n) over w as first, count(*) over w as size from member window w as (partition by chain))
      update ${rows} s set tangle = first from numbered where numbered.n = s.n and size > 1`,
      [`{${chains.roots()}}`],
    );
  }
  return moved + (replaced.rowCount ?? 0) > 0;
}

/** Rows are staged by their keys' text. This pairs those whose keys are equal all the same, under numbers of their own. */
function sharingEqualKeys(rows: string, key: readonly ColumnDefinition[]): string {
  const values = key.map((field) => asKeyValue(field, `v.${field.sql}`));
  return `select -first, saved_key from (
    select s.saved_key, min(s.n) over w as first, max(s.n) over w as last from ${rows} s, unnest(array[s.good, s.bad]) v
    where num_nulls(${values.join(", ")}) = 0 window w as (partition by ${values.join(", ")})) held where first < last`;
}

class DisjointSets {
  private readonly parents: Int32Array;

  constructor(size: number) {
    this.parents = Int32Array.from({ length: size }, (_, member) => member);
  }

  join(one: number, other: number): void {
    this.parents[this.rootOf(one)] = this.rootOf(other);
  }

  roots(): Int32Array {
    return this.parents.map((_, member) => this.rootOf(member));
  }

  private rootOf(member: number): number {
    const { parents } = this;
    let at = member;
    while (parents[at] !== at) {
      parents[at] = parents[parents[at] as number] as number;
      at = parents[at] as number;
    }
    return at;
  }
}
