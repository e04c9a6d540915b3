import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { type Options, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { UsageError, unreadableInput } from "../core/errors.ts";
import { nearest } from "../core/nearest.ts";

const SEPARATORS = [",", ";", "\t", "|"];
const HEAD_BYTES = 64 * 1024;
const HEAD_ROWS = 50;
const DIALECT: Options = {
  bom: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
  max_record_size: 1024 * 1024,
};

export interface CsvColumn {
  /** Headings that mean this column, the likeliest first. Letter case, spaces and punctuation count for nothing. */
  names: readonly string[];
  optional?: boolean;
}

export interface CsvRow<Key extends string> {
  line: number;
  /** Trimmed, and "" where the cell is blank or an optional column is absent. */
  cells: Record<Key, string>;
  /** It comes from a bare list, whose first lines may be a title or a heading. */
  bare: boolean;
}

interface Layout {
  separator: string;
  /** The header's cells; none in a bare list. */
  header: string[];
  /** How many records come before the data. */
  skip: number;
  positions: number[];
}

/**
 * Streams the wanted columns of a table as people save it: any usual separator, a title above the header, blank rows,
 * `#` comments. With `bareList`, a file of one value a line needs no header. Any fault is a UsageError.
 */
export async function* readCsv<Key extends string>(
  path: string,
  columns: Record<Key, CsvColumn>,
  { bareList = false } = {},
): AsyncGenerator<CsvRow<Key>> {
  const keys = Object.keys(columns) as Key[];
  try {
    const { separator, header, skip, positions } = await findLayout(path, Object.values(columns), bareList);
    const width = Math.max(header.length, 1);
    const records = pipeline(createReadStream(path), parse({ ...DIALECT, delimiter: separator }), () => {});
    let seen = 0;
    let nextLine = 1;
    for await (const record of records as AsyncIterable<string[]>) {
      const line = nextLine;
      nextLine += linesIn(record);
      if (++seen <= skip || isBlank(record) || repeats(header, record)) continue;
      if (record.length > width && !isBlank(record.slice(width))) {
        throw new UsageError(`${path}:${line}: this row has ${record.length} cells, not ${width}; is a quote missing?`);
      }
      const cells = {} as Record<Key, string>;
      for (const [index, key] of keys.entries()) cells[key] = record[positions[index] ?? -1]?.trim() ?? "";
      yield { line, cells, bare: header.length === 0 };
    }
  } catch (error) {
    throw error instanceof UsageError ? error : unreadableInput(path, error);
  }
}

/** The separator is the one under which some early row holds the wanted headings. */
async function findLayout(path: string, wanted: CsvColumn[], bareList: boolean): Promise<Layout> {
  const head = await buffer(createReadStream(path, { end: HEAD_BYTES }));
  const readings = SEPARATORS.map((separator) => {
    const options = { ...DIALECT, delimiter: separator, to: HEAD_ROWS, skip_records_with_error: true };
    return { separator, rows: parseAll(head, options) };
  });
  if (readings[0]?.rows[0]?.[0]?.match(/^PK\p{Cc}|\0/u)) {
    throw new UsageError(`${path}: this is not text; save it as CSV in UTF-8`);
  }
  const layouts = readings.flatMap(({ separator, rows }) =>
    rows.flatMap((header, index) => {
      const positions = wanted.map((column) => positionIn(header, column));
      const complete = positions.every((position, at) => position >= 0 || wanted[at]?.optional);
      return complete ? [{ separator, header, skip: index + 1, positions }] : [];
    }),
  );
  // A title can be the very word that is looked for, but it is narrower than the header.
  const [layout] = layouts.sort((a, b) => filled(b.header) - filled(a.header) || a.skip - b.skip);
  if (layout) return refuseTwins(path, layout);

  const data = readings.flatMap(({ rows }) => rows.filter((row) => !isBlank(row)));
  const [widest = []] = data.sort((a, b) => filled(b) - filled(a));
  if (bareList && filled(widest) <= 1) {
    const padded = readings.find(({ rows }) => rows.some((row) => row.length > 1));
    return { separator: padded?.separator ?? ",", header: [], skip: 0, positions: [0] };
  }
  const absent = wanted.find((column) => !column.optional && positionIn(widest, column) < 0)?.names ?? [];
  const closest = nearest(absent[0] ?? "", widest);
  const advice = closest ? `; the nearest is "${closest.trim().slice(0, 60)}"` : "";
  throw new UsageError(`${path}: no header row has a column named "${absent.join('" or "')}"${advice}`);
}

function refuseTwins(path: string, layout: Layout): Layout {
  const headings = layout.header.map(plain);
  const twin = layout.positions.find((at) => at >= 0 && headings.lastIndexOf(headings[at] ?? "") !== at);
  if (twin === undefined) return layout;
  throw new UsageError(`${path}:${layout.skip}: two columns are named "${layout.header[twin]}"; rename one`);
}

function positionIn(header: string[], { names }: CsvColumn): number {
  const headings = header.map(plain);
  return names.map((name) => headings.indexOf(plain(name))).find((position) => position >= 0) ?? -1;
}

function plain(heading: string): string {
  return heading
    .normalize()
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");
}

function filled(record: string[]): number {
  return record.filter((cell) => cell.trim() !== "").length;
}

function isBlank(record: string[]): boolean {
  return record.every((cell) => cell.trim() === "") || /^(#(\s|$)|```)/.test(record[0] ?? "");
}

/** Exports that were pasted together have their header more than once. */
function repeats(header: string[], record: string[]): boolean {
  return header.length > 0 && header.every((heading, index) => record[index]?.trim() === heading.trim());
}

function linesIn(record: string[]): number {
  return record.reduce((lines, cell) => lines + (cell.includes("\n") ? cell.split("\n").length - 1 : 0), 1);
}
