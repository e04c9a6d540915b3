import pg from "pg";
import { keysOf, sameKeys } from "../../checks/queries/fragments.ts";
import { groupBy } from "../../core/group-by.ts";
import type { TableGroup } from "./independent-groups.ts";
import type { LimitRule, ReferenceRule, RuleColumns } from "./rules.ts";
import { asKeyValue, type ColumnDefinition, rowText } from "./shape.ts";
import { BOTH_VERSIONS, type StagedTable, versionOf } from "./stage.ts";

/** Stands where a conflict's reason would, for a row that needs nothing done. */
export const REPAIRED = "already repaired";
export const INTERLEAVED = "someone else changed it between two of the transactions";
export const CHANGED = "later work changed it";

/** `t` is the live row with the key of one version of the staged row `s`. */
export function holdsKey({ key }: StagedTable, version: "good" | "bad", live = "t", staged = "s"): string {
  return key.map(({ sql }) => `${live}.${sql} = (${staged}.${version}).${sql}`).join(" and ");
}

export function mark({ rows }: StagedTable, reason: string, condition: string): string {
  return `update ${rows} s set conflict = ${pg.escapeLiteral(reason)}\nwhere conflict is null and ${condition}`;
}

/** Whether two rows differ in any of these fields. */
export function differs(one: string, other: string, fields: readonly ColumnDefinition[]): string {
  return `${rowText(one, fields)} <> ${rowText(other, fields)}`;
}

/** In a query on BOTH_VERSIONS. */
export function isDamaged(field: ColumnDefinition): string {
  return differs("g", "b", [field]);
}

export function writableFields({ fields }: StagedTable): ColumnDefinition[] {
  return fields.filter(({ generated }) => !generated);
}

/** Those of these quoted columns that were saved. */
export function fieldsNamed({ fields }: StagedTable, columns: readonly string[]): ColumnDefinition[] {
  return columns.flatMap((sql) => fields.filter((field) => field.sql === sql));
}

function isLive(staged: StagedTable, version: "good" | "bad", more = ""): string {
  return `exists (select from ${staged.table.own} t where ${holdsKey(staged, version)}${more})`;
}

/** Whether the live row `t` differs from a version of the staged row `s`. */
export function differsFrom({ fields, saved }: StagedTable, version: "good" | "bad"): string {
  const isWhole = fields.length === saved.fields.length;
  return isWhole ? `${rowText("t", fields)} <> s.${version}::text` : differs("t", `(s.${version})`, fields);
}

function isLiveAs(staged: StagedTable, version: "good" | "bad"): string {
  return isLive(staged, version, `\n  and not ${differsFrom(staged, version)}`);
}

/** Statements that set aside the rows which are right again, or gone, or have lost their key. */
export function screenKeys(staged: StagedTable): string[] {
  return [...screenGood(staged), ...screenGone(staged)];
}

/** The same in PL/pgSQL, with those that have changed. One look spares the others if all are as the damage left them. */
export function screenAgain(staged: StagedTable): string[] {
  const hasMoved = `select count(*) > 0 from ${staged.rows} s where conflict is null and undo <> 'insert' and not ${isLiveAs(staged, "bad")}`;
  const screens = [...screenGone(staged), ...screenValues(staged)];
  return [...screenGood(staged), `if (${hasMoved}) then\n${screens.join(";\n")};\nend if`, ...screenIdentity(staged)];
}

function screenGood(staged: StagedTable): string[] {
  const vacated = `\n  and not exists (select from ${staged.rows} o where ${holdsKey(staged, "bad", "t", "o")})`;
  return [
    mark(staged, REPAIRED, `undo <> 'delete' and ${isLiveAs(staged, "good")}`),
    mark(staged, "later work has taken its key", `undo = 'insert' and ${isLive(staged, "good", vacated)}`),
  ];
}

function screenGone(staged: StagedTable): string[] {
  return [
    mark(staged, REPAIRED, `undo = 'delete' and not ${isLive(staged, "bad")}`),
    mark(staged, "later work deleted it", `undo = 'update' and not ${isLive(staged, "bad")}`),
  ];
}

function screenIdentity(staged: StagedTable): string[] {
  const fixed = staged.fields.filter((field) => field.fixed);
  const renumbered = `undo = 'update' and ${differs("(good)", "(bad)", fixed)}`;
  return fixed.length > 0 ? [mark(staged, "its identity column cannot be set back", renumbered)] : [];
}

/** A condition, once a staged row has been written: a trigger or a cascade skipped it, or changed what was to be put right. */
export function isOverruled(staged: StagedTable): string {
  const changed = writableFields(staged).map(
    (field) => ` or (undo = 'insert' or ${isDamaged(field)}) and ${differs("t", "g", [field])}`,
  );
  const isRight = isLive(staged, "good", ` and (select not (false${changed.join("")}) from ${BOTH_VERSIONS})`);
  const isInherited = `exists (select from ${staged.rows} o where o.conflict is null and ${holdsKey(staged, "good", "t", "o")})`;
  return `case undo when 'delete' then ${isLive(staged, "bad", ` and not ${isInherited}`)} else not ${isRight} end`;
}

/** Statements that take over edits to a row's undamaged columns, and set aside rows that have changed otherwise. */
function screenValues(staged: StagedTable): string[] {
  const { table, rows } = staged;
  const good = versionOf(
    staged,
    "g",
    (field) => `case when ${isDamaged(field)} then g.${field.sql} else t.${field.sql} end`,
  );
  const touched = writableFields(staged).map(
    (field) => `\n    or ${isDamaged(field)} and ${differs("t", "b", [field])}`,
  );
  return [
    `update ${rows} s set (good, bad) = (select ${good},
  ${versionOf(staged, "b", ({ sql }) => `t.${sql}`)} from ${BOTH_VERSIONS})
from ${table.own} t where s.conflict is null and s.undo = 'update' and s.tangle is null and ${holdsKey(staged, "bad")}
  and case when ${differsFrom(staged, "bad")}
    then (select not (false${touched.join("")}) from ${BOTH_VERSIONS}) end`,
    mark(staged, CHANGED, `undo <> 'insert' and not ${isLiveAs(staged, "bad")}`),
  ];
}

/** Statements that set aside rows which would break a rule. Each can make work for the others, so they are repeated. */
export function screenRules(all: readonly StagedTable[], { references, limits }: TableGroup["rules"]): string[] {
  const future = new PatchedTables(all);
  return [
    ...all.map(keepTangles),
    ...references.flatMap((rule) => keepReference(future, rule)),
    ...limits.flatMap((rule) => keepLimit(future, rule)),
  ];
}

function keepTangles(staged: StagedTable): string {
  const isBroken = `tangle in (select tangle from ${staged.rows} where conflict is not null)`;
  return mark(staged, "the damage passed keys between it and a row that cannot be undone", isBroken);
}

/** The tables as they would be once the rows that are not set aside have been applied. */
export class PatchedTables {
  private readonly byOid: Map<number, StagedTable[]>;

  constructor(all: readonly StagedTable[]) {
    this.byOid = groupBy(all, ({ table }) => [table.oid]);
  }

  stagedFor({ table }: RuleColumns): StagedTable | undefined {
    return this.byOid.get(table.oid)?.[0];
  }

  /** Live rows that stay. Like the others, it gives the side's columns as k0, k1… and `value` as v. */
  staying(side: RuleColumns, value = "1"): string {
    const { table, where } = side;
    const staged = this.stagedFor(side);
    const replaced =
      staged &&
      `not exists (select from ${staged.rows} pgrehearse_row where pgrehearse_row.conflict is null
    and ${holdsKey(staged, "bad", table.alias, "pgrehearse_row")})`;
    return `select ${keysAs(side)}, ${value} as v from ${table.own} where ${replaced ?? "true"}${also(where)}`;
  }

  /** One version of the staged rows, with their number and kind. A column added since has its default. */
  version(side: RuleColumns, staged: StagedTable, version: "good" | "bad", value = "1"): string {
    const { table, fields, rows } = staged;
    const columns = table.fields.map((field) =>
      fields.includes(field)
        ? `(${version}).${field.sql}`
        : `(${field.default ?? "null"})::${field.type} as ${field.sql}`,
    );
    const absent = version === "good" ? "delete" : "insert";
    return `select ${keysAs(side)}, ${value} as v, pgrehearse_n as n, pgrehearse_undo as undo
  from (select n as pgrehearse_n, undo as pgrehearse_undo, ${columns.join(", ")}
    from ${rows} where conflict is null and undo <> '${absent}') ${side.table.alias} where true${also(side.where)}`;
  }

  whole(side: RuleColumns, value = "1"): string {
    const staged = this.stagedFor(side);
    const arriving =
      staged &&
      `\n  union all select ${keysOf("a", side.columns)}, v from (${this.version(side, staged, "good", value)}) a`;
    return this.staying(side, value) + (arriving ?? "");
  }
}

function keepReference(future: PatchedTables, rule: ReferenceRule): string[] {
  const { label, child, parent } = rule;
  const [children, parents] = [future.stagedFor(child), future.stagedFor(parent)];
  const orphaned = `num_nulls(${keysOf("r", child.columns)}) = 0
  and not exists (select from (${future.whole(parent)}) p where ${sameKeys("p", "r", child.columns)})`;
  const referred = `exists (select from (${future.whole(child)}) c where ${sameKeys("c", "r", child.columns)})`;
  const among = (rows: string, condition: string): string => `n in (select n from (${rows}) r\n  where ${condition})`;
  return [
    children &&
      mark(children, `its parent is gone (${label})`, among(future.version(child, children, "good"), orphaned)),
    children && parents && keepFromStrangers(future, rule, children, parents),
    parents && keepFromCascading(future, rule, parents),
    parents &&
      mark(
        parents,
        `other rows refer to it (${label})`,
        among(future.version(parent, parents, "bad"), `${orphaned} and ${referred}`),
      ),
  ].flatMap((statement) => statement ?? []);
}

/** A cascade takes the rows that refer to a key which a parent gives up, even if another parent gets that key. */
function keepFromCascading(
  future: PatchedTables,
  { label, child, parent, onDelete, onUpdate }: ReferenceRule,
  parents: StagedTable,
): string | undefined {
  const fields = fieldsNamed(parents, parent.columns);
  // An equal key in another spelling sets it off too, which does harm only if it unlinks.
  const changes = onUpdate === "unlink" ? differs("(good)", "(bad)", fields) : changesValue(fields);
  const givesUp = [onDelete && "undo = 'delete'", onUpdate && fields.length > 0 && `undo = 'update' and ${changes}`];
  if (!givesUp.some(Boolean)) return undefined;
  const refers = parent.columns.map((sql, n) => `c.k${n} = t.${sql}`).join(" and ");
  return mark(
    parents,
    `other rows refer to it (${label})`,
    `(${givesUp.filter(Boolean).join(" or ")})
  and exists (select from ${parents.table.own} t join (${future.whole(child)}) c on ${refers} where ${holdsKey(parents, "bad")})`,
  );
}

/** Where the damage took a parent's key from it, and that stays, the key may be there but the parent is not. */
function keepFromStrangers(
  future: PatchedTables,
  { label, child, parent }: ReferenceRule,
  children: StagedTable,
  parents: StagedTable,
): string | undefined {
  const fields = fieldsNamed(parents, parent.columns);
  if (fields.length < parent.columns.length) return undefined;
  const lost = `from ${parents.rows} where conflict <> '${REPAIRED}' and (tangle is not null or ${changesValue(fields)})`;
  const written = `${future.version(child, children, "good")}\n  except ${future.version(child, children, "bad")}`;
  return mark(
    children,
    `its parent's key belongs to another row (${label})`,
    `exists (select ${lost}) and n in (select n from (${written}) r
  where (${keysOf("r", child.columns)}) in (select ${valuesOf("good", fields)} ${lost}))`,
  );
}

function valuesOf(version: "good" | "bad", fields: readonly ColumnDefinition[]): string {
  return fields.map((field) => asKeyValue(field, `(${version}).${field.sql}`)).join(", ");
}

/** Whether a staged row's versions differ in these fields, by the fields' own equality. */
function changesValue(fields: readonly ColumnDefinition[]): string {
  return `(${valuesOf("good", fields)}) is distinct from (${valuesOf("bad", fields)})`;
}

/** Live rows keep their places. Staged ones take what is left in turn, those that are only being changed first. */
function keepLimit(future: PatchedTables, { label, rows, weight, room, parent }: LimitRule): string[] {
  const reason = `it would break ${label}`;
  const [members, owners] = [future.stagedFor(rows), parent && future.stagedFor(parent)];
  const keys = (alias: string): string => keysOf(alias, rows.columns);
  const usedAround = (
    others: string,
  ): string => `select ${keys("l")}, sum(v) as used from (${future.staying(rows, weight)}) l
  where (${keys("l")}) in (select ${keys("o")} from ${others} o) group by ${keys("l")}`;
  const statements: string[] = [];
  if (parent && owners) {
    const shrunk = `n in (with shrinking as (select g.* from (${future.version(parent, owners, "good", room)}) g
  join (${future.version(parent, owners, "bad", room)}) b using (n) where g.v < b.v or b.v is null)
  select n from shrinking s join (${usedAround("shrinking")}) u on ${sameKeys("u", "s", rows.columns)} where used > s.v)`;
    statements.push(mark(owners, reason, shrunk));
  }
  if (members) {
    const owner = parent ? `\n  join (${future.whole(parent, room)}) p on ${sameKeys("p", "w", rows.columns)}` : "";
    const surplus = `n in (with waiting as (
  select *, sum(v) over (partition by ${keys("g")} order by undo desc, n) as wanted
  from (${future.version(rows, members, "good", weight)}) g where num_nulls(${keys("g")}) = 0)
  select n from waiting w left join (${usedAround("waiting")}) u on ${sameKeys("u", "w", rows.columns)}${owner}
  where w.v > 0 and coalesce(used, 0) + wanted > ${parent ? "p.v" : room})`;
    statements.push(mark(members, reason, surplus));
  }
  return statements;
}

/** The user's condition may end in a comment. */
function also(where: string | undefined): string {
  return where ? ` and (${where}\n  )` : "";
}

function keysAs({ columns }: RuleColumns): string {
  return columns.map((column, n) => `${column} as k${n}`).join(", ");
}
