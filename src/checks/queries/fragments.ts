import pg from "pg";
import { formatTime, type Micros } from "../../core/time.ts";
import type { Table, TableColumn } from "../../postgres/catalog/tables.ts";
import { CheckError } from "../check.ts";

/** Built-in names are qualified here, because these run under the database's search path beside users' conditions. */
export const COUNT = "pg_catalog.count(*)";

/** An index that is out of step with its table would hide the very rows that are looked for. */
export const FROM_THE_HEAP = ["enable_indexscan", "enable_indexonlyscan", "enable_bitmapscan"]
  .map((setting) => `set local ${setting} = off`)
  .join(";");

const MAX_KEY_LENGTH = 200;

/** What follows FROM: the table under its own name, and the user's condition, which may end in a comment. */
export function rowsOf(table: Table, where?: string): string {
  return `${table.sql} where (${where ?? "true"}\n)`;
}

/** `a as k0, b as k1`, so that outer queries need not care what the columns were called. */
export function asKeys(columns: Pick<TableColumn, "sql">[]): string {
  return columns.map(({ sql }, index) => `${sql} as k${index}`).join(", ");
}

export function keysOf(alias: string, columns: unknown[]): string {
  return columns.map((_, index) => `${alias}.k${index}`).join(", ");
}

export function sameKeys(left: string, right: string, columns: unknown[]): string {
  return columns.map((_, index) => `${left}.k${index} = ${right}.k${index}`).join(" and ");
}

export function noneNull(alias: string, columns: unknown[]): string {
  return columns.map((_, index) => `${alias}.k${index} is not null`).join(" and ");
}

/** Counts those of `rowsOf` that have a whole key. No rule applies to the others, so they were not examined. */
export function countWithKey(rows: string, columns: Pick<TableColumn, "sql">[]): string {
  return `select ${COUNT} from (select ${asKeys(columns)} from ${rows}) r where ${noneNull("r", columns)}`;
}

/** `id=7, part=2`, from pairs of a name and an expression. */
export function labelOf(parts: [string, string][]): string {
  const pieces = parts.map(([name, sql], index) => `${pg.escapeLiteral(`${index > 0 ? ", " : ""}${name}=`)}, ${sql}`);
  return `pg_catalog.left(pg_catalog.concat(${pieces.join(", ")}), ${MAX_KEY_LENGTH})`;
}

/** How a row is shown in a report: by primary key, or else by its place in the table. A view's rows have neither. */
export function rowLabel(table: Table): string {
  if (table.primaryKey.length > 0) return labelOf(table.primaryKey.map((name) => [name, pg.escapeIdentifier(name)]));
  if (table.kind === "v") return "null::pg_catalog.text";
  const partition: [string, string][] = table.kind === "p" ? [["partition", "tableoid::pg_catalog.regclass"]] : [];
  return labelOf([...partition, ["ctid", "ctid"]]);
}

export function timeLiteral(time: Micros): string {
  return `'${formatTime(time)}'::pg_catalog.timestamptz`;
}

/** Milliseconds from an aggregate of a time column until the given time. */
export function ageAt(time: Micros, aggregate: "min" | "max", column: TableColumn): string {
  if (!["timestamptz", "timestamp", "date"].includes(column.type)) {
    throw new CheckError(`The column "${column.name}" holds ${column.type}, not a date or a time.`);
  }
  const then = `pg_catalog.${aggregate}(${column.sql})::pg_catalog.timestamptz`;
  return `(${time / 1000} - 1000 * pg_catalog.date_part('epoch', ${then}))`;
}
