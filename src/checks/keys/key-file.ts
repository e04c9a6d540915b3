import { UsageError } from "../../core/errors.ts";
import { count } from "../../core/units.ts";
import { readCsv } from "../../formats/csv.ts";
import type { TableColumn } from "../../postgres/catalog/tables.ts";

/** A file that lists values of one of the copy's columns. */
export interface KeyFile {
  path: string;
  /** The file's heading for them, if the user gave one. */
  heading: string | undefined;
  table: string;
  column: string;
}

const INTEGERS = ["int2", "int4", "int8"];
const GARBLED = /[\p{Cc}\uFFFD]/u;
const MAX_INTEGER = 2n ** 63n - 1n;

/** Whether keys of this column are read as whole numbers, which PostgreSQL compares with any of its integer types. */
export function isInteger({ type }: Pick<TableColumn, "type">): boolean {
  return INTEGERS.includes(type);
}

/**
 * Hands over each key as PostgreSQL would print it for a column of this type, and returns how many rows had none.
 * A key that cannot be of the type is refused: it would match nothing, and so pass unseen.
 */
export async function readKeys(
  { path, heading, table, column }: KeyFile,
  type: string,
  take: (key: string, line: number) => void,
): Promise<{ blankLines: number[] }> {
  const usual = [column, `${table.split(".").at(-1)}_${column}`, ...(/_id$|Id$/.test(column) ? ["id"] : [])];
  const names = heading ? [heading] : usual;
  const blankLines: number[] = [];
  let started = false;
  for await (const { line, cells, bare } of readCsv(path, { key: { names } }, { bareList: !heading })) {
    // Spreadsheets mark a cell as text with a leading apostrophe or with ="…".
    const written = cells.key.replace(/^'(?=\d+$)|^="(.*)"$/, "$1");
    const key = written && spell(written, type);
    if (key === "") blankLines.push(line);
    else if (key !== null) take(key, line);
    // Words above the first key of a bare list are its title or heading.
    else if (started || !bare || !/\p{L}{2}/u.test(written) || /^\S*[\d@]\S*$/.test(written)) {
      throw new UsageError(`${path}:${line}: ${complaint(written, type)}`);
    }
    started ||= Boolean(key);
  }
  return { blankLines };
}

function spell(written: string, type: string): string | null {
  if (GARBLED.test(written)) return null;
  if (isInteger({ type })) return spellInteger(written);
  if (type === "numeric") return spellInteger(written) ?? (/^-?\d+\.\d+$/.test(written) ? written : null);
  if (type === "citext") return written.toLowerCase();
  if (type !== "uuid") return written;
  const digits = written.replace(/[{}-]/g, "").toLowerCase();
  return /^[0-9a-f]{32}$/.test(digits) ? digits.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-") : null;
}

/** Takes `0042`, `42.0` and `1,234`, but not `17.000`, which is 17 to some and 17000 to others. */
function spellInteger(written: string): string | null {
  if (/^[1-9]\d{0,17}$/.test(written)) return written;
  const whole = written.replace(/[.,]0{1,2}$/, "");
  const grouped = /^[+-]?\d{1,3}([,.'’\s])\d{3}(\1\d{3})*$/.test(whole) && !/^\d+[.,]000$/.test(written);
  const digits = grouped ? whole.replace(/[^\d-]/g, "") : whole;
  return /^[+-]?\d{1,40}$/.test(digits) && BigInt(digits) ** 2n <= MAX_INTEGER ** 2n ? String(BigInt(digits)) : null;
}

/** Names the cause without the value, which could be someone's address in the wrong column. */
function complaint(written: string, type: string): string {
  if (GARBLED.test(written)) return "this key holds control characters or is not UTF-8; save the file as CSV in UTF-8";
  if (/^[\d.,]+e\+?\d+$/i.test(written)) return "a spreadsheet has rounded this key; export the column as text";
  if (/^\d+[.,]000$/.test(written)) return "this key could hold decimals or thousands; write it with digits only";
  return `this is not a key of type ${type} (${count(written.length, "character")}); correct or remove the line`;
}
