import { groupBy } from "../../../core/group-by.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { type ReferenceRule, readForeignKeys } from "../rules.ts";
import { ScratchTable } from "../scratch.ts";
import { fieldsNamed, holdsKey, REPAIRED } from "../screen.ts";
import { asKeyValue, type ColumnDefinition, counterpart, rowText } from "../shape.ts";
import { NUMBERS, type StagedTable } from "../stage.ts";
import { type Derivation, onlyAppends } from "./derivations.ts";
import { doubtOf, isUneven, type LaterWork, ONLY_PART, SINCE_DAMAGE } from "./unstaged.ts";

/** A foreign key between a derivation's two tables: its columns in each. */
interface Link extends Record<Side, ColumnDefinition[]> {
  /** For each column: the parent's, if a child may spell its value otherwise. */
  hashedAs: (ColumnDefinition | undefined)[];
}
type Side = "source" | "target";

const VERSIONS = ["good", "bad", "first_good", "first_bad"];

/**
 * A value that a trigger keeps is right after the patch if it and the rows behind it are all undone, or all left. This
 * gives a `doubt` to each row where only some are, once the rehearsal has decided. One doubt can lead to another.
 */
export async function listDoubts(
  session: SqlSession,
  derivations: readonly Derivation[],
  later: LaterWork,
): Promise<void> {
  let uneven = new Set<StagedTable>();
  for (const staged of new Set(derivations.flatMap(({ source, target }) => [source, target])))
    if (await isUneven(session, staged)) uneven.add(staged);
  const rederived = ({ target, isNamed }: Derivation): string | undefined =>
    isNamed && later.tables.has(target.table.oid) ? later.wroteRow : undefined;
  let pending = derivations.filter((each) => uneven.has(each.source) || uneven.has(each.target) || rederived(each));
  if (pending.length === 0) return;
  const sources = [...new Set(derivations.map(({ source }) => source))];
  const keysOn = groupBy(await readForeignKeys(session, sources), ({ child, parent }) => [
    child.table.oid,
    parent.table.oid,
  ]);
  await session.client.query("create temp table salvage_bearing (link text, undone bool, kept bool, seen bool)");
  const bearing = new ScratchTable(session, "salvage_bearing");
  while (pending.length > 0) {
    uneven = new Set();
    for (const derivation of pending) {
      const links = linksOf(derivation, keysOn.get(derivation.source.table.oid) ?? []);
      if ((await listFor(session, bearing, derivation, links, rederived(derivation))) > 0)
        uneven.add(derivation.target);
    }
    pending = derivations.filter(({ source }) => uneven.has(source));
  }
}

function linksOf({ source, target }: Derivation, foreignKeys: readonly ReferenceRule[]): Link[] {
  return foreignKeys
    .flatMap(({ child, parent }) => [
      [child, parent, parent],
      [parent, child, parent],
    ])
    .flatMap(([from, to, parent]) => {
      if (from?.table.oid !== source.table.oid || to?.table.oid !== target.table.oid) return [];
      const link = { source: fieldsNamed(source, from.columns), target: fieldsNamed(target, to.columns) };
      if (link.source.length + link.target.length < 2 * from.columns.length) return [];
      const hashedAs = link[from === parent ? "source" : "target"].map((field, at) =>
        field.isHashable && keptType(source, link.source[at]) && keptType(target, link.target[at]) ? field : undefined,
      );
      return [{ ...link, hashedAs }];
    });
}

/** A refused table's saved text may not be valid for the type that its column has now. */
function keptType(staged: StagedTable, field: ColumnDefinition | undefined): boolean {
  return field !== undefined && asStaged(staged, field).type === field.type;
}

/** Returns how many rows it listed. `wroteRow` is set if later work may have derived values of the target. */
async function listFor(
  session: SqlSession,
  bearing: ScratchTable,
  derivation: Derivation,
  links: readonly Link[],
  wroteRow?: string,
): Promise<number> {
  const { label, source, target, reads, writes, actions, seesOneRow } = derivation;
  const from = standing(source, reads);
  // Whether the trigger can have seen an undone row in its damaged state, when later work fired it.
  const isSeen = seesOneRow ? `${from.isUndone} and written is not null` : from.isUndone;
  await bearing.refill([
    `insert into salvage_bearing select link, bool_or(${from.isUndone}) as undone, bool_or(${from.isLeft} or doubt is not null) as kept,
      bool_or(${isSeen}) as seen from ${source.rows} s, unnest(array['any']::text[] || ${linksIn(source, links, "source")}) link
      where link is not null and (${from.isDamaged} or doubt is not null) group by link`,
  ]);

  const own = standing(target, writes);
  const couldBeItsWork = onlyAppends(actions)
    ? "false"
    : `${own.isDamaged} and ${links.length > 0 && actions.size === 1 && actions.has("update") ? "undo = 'update'" : "true"}`;
  // Which rows lie behind a value is known only by foreign keys. Where they lead to none, any may.
  const behind = (state: string): string =>
    `coalesce(bool_or(b.${state}), bool_or(${couldBeItsWork}) and (select ${state} from salvage_bearing where link = 'any'))`;
  // A row that someone changed between two steps may have had other links than its first and its last version show.
  const hasLostLinks = onlyAppends(actions) ? "false" : `exists (select from ${source.rows} where interleaved)`;
  const isRestored = `bool_or(${own.isDamaged} and ${own.isUndone})`;
  const columns = writes.map(({ name }) => name).join(", ");
  const doubt = onlyAppends(actions)
    ? `check this row: ${label} may have made it, and ${ONLY_PART}`
    : doubtOf(label, columns || "this row", ONLY_PART);
  let listed = 0;
  if (!(target.isExcluded && onlyAppends(actions))) {
    const marked = await session.query(
      `update ${target.rows} set doubt = $1 where n in (
        select n from ${target.rows} s left join lateral unnest(${linksIn(target, links, "target")}) l(link) on true
        left join salvage_bearing b using (link) where doubt is null and ${isUnlisted(target)} group by n
        having ${isRestored} and ${hasLostLinks} or (count(b.link) > 0 or bool_or(${couldBeItsWork}))
          and (${behind("undone")} or ${isRestored})
          and (${behind("kept")} or bool_or(${own.isDamaged} and ${own.isLeft})))`,
      [doubt],
    );
    listed += marked.rowCount ?? 0;
  }
  const add = async (at: number | null, condition: string, text: string): Promise<void> => {
    listed += (await session.query(addUndamaged(target, links, at, condition), [text])).rowCount ?? 0;
  };
  for (const at of onlyAppends(actions) ? [] : links.keys()) await add(at, "b.undone and b.kept", doubt);
  if (!wroteRow || !actions.has("update") || target.refused) return listed;
  // Within one table a value may come from any other row, such as a position among siblings or a running total.
  const isUnlinked = source === target ? derivation.usesOtherRows : links.length === 0;
  const since = doubtOf(label, columns || "this row", SINCE_DAMAGE);
  for (const at of isUnlinked ? [null] : links.keys()) {
    listed += (await session.query(markRederived(derivation, links, at), [since])).rowCount ?? 0;
    await add(at, `b.seen and ${wroteRow}`, since);
  }
  return listed;
}

/** Conditions on a staged row `s`, as far as these columns go. A row that later work wrote is both undone and left. */
function standing(
  staged: StagedTable,
  fields: readonly ColumnDefinition[],
): Record<"isDamaged" | "isUndone" | "isLeft", string> {
  const saved = fields.map((field) => asStaged(staged, field));
  const [good, bad] = ["good", "bad"].map((version) => rowText(`(coalesce(first_${version}, ${version}))`, saved));
  const isRewritten = `coalesce(written && '{${fields.map(({ number }) => number)}}'::int2[], false)`;
  const isRestored = `${rowText("(good)", saved)} <> ${rowText("(bad)", saved)}`;
  return {
    isDamaged: `(undo in ('insert', 'delete') or ${good} <> ${bad})`,
    isUndone: `(conflict is null and (undo <> 'update' or ${isRestored}))`,
    isLeft: `(conflict is not null or ${isRewritten})`,
  };
}

/** A refused table's columns are staged under the names that they were saved with. */
function asStaged({ refused, saved, table }: StagedTable, field: ColumnDefinition): ColumnDefinition {
  return (refused && saved.fields.find((each) => counterpart(each, saved, table) === field)) || field;
}

/** An array of every value that a staged row has had in each foreign key. */
function linksIn(staged: StagedTable, links: readonly Link[], side: Side): string {
  const values = links.flatMap((link, at) => {
    const fields = link[side].map((field) => asStaged(staged, field));
    return VERSIONS.map((version) => linkValue(at, link, `(s.${version})`, fields));
  });
  return `array[${values.join(", ")}]::text[]`;
}

/** As text, which is all that a refused table has. Equal values that are spelled differently share their hash. */
function linkValue(at: number, { hashedAs }: Link, row: string, fields: readonly ColumnDefinition[]): string {
  const columns = fields.map(({ sql }) => `${row}.${sql}`);
  const values = columns.map((column, n) => {
    const parent = hashedAs[n];
    return parent
      ? `pg_catalog.hash_array_extended(array[${asKeyValue(parent, `${column}::${parent.baseType}`)}], 0)`
      : column;
  });
  return `case when num_nulls(${columns.join(", ")}) = 0 then '${at}' || row(${values.join(", ")})::text end`;
}

/**
 * Lists the staged rows whose value later work derived, with an undone row behind them by the link `at`. If that is null
 * any may be, and a row that comes back has missed what the trigger did meanwhile.
 */
function markRederived({ target, writes }: Derivation, links: readonly Link[], at: number | null): string {
  const isRewritten = `written && '{${writes.map(({ number }) => number)}}'::int2[]`;
  const condition = at === null ? `(${isRewritten} or undo = 'insert' and conflict is null)` : isRewritten;
  const behind = at === null ? "'{any}'::text[]" : linksIn(target, links, "target");
  return `update ${target.rows} s set doubt = $1 where doubt is null and contested is null and ${isUnlisted(target)} and ${condition}
    and exists (select from unnest(${behind}) l(link) join salvage_bearing b using (link) where b.seen)`;
}

function isUnlisted({ isExcluded }: StagedTable): string {
  return isExcluded ? "true" : `coalesce(conflict, '${REPAIRED}') = '${REPAIRED}'`;
}

/**
 * Stages the live rows whose value the damage left as it was, as when it took one row away and added another. They meet
 * the condition together with `b`, the damaged rows behind them by the link `at`; if that is null, any may be.
 */
function addUndamaged(target: StagedTable, links: readonly Link[], at: number | null, condition: string): string {
  const { rows, table, saved, index } = target;
  const fields = saved.fields.map((field) => counterpart(field, saved, table));
  const version = `${rowText("t", fields)}::${target.rowType.name}`;
  const link = at === null ? "'any'" : linkValue(at, links[at] as Link, "t", links[at]?.target ?? []);
  const staged =
    at === null
      ? `select from ${rows} s where ${holdsKey(target, "bad")}`
      : `select from ${rows} s, unnest(${linksIn(target, links, "target")}) l(link) where l.link = b.link`;
  return `insert into ${rows} (n, undo, good, bad, conflict, doubt)
    select (select coalesce(max(n), ${index * NUMBERS}) from ${rows}) + row_number() over (), 'none', ${version}, ${version}, '${REPAIRED}', $1
    from ${table.own} t join salvage_bearing b on b.link = ${link}
    where ${condition} and not exists (${staged})`;
}
