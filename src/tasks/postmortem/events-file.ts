import { UsageError } from "../../core/errors.ts";
import { type CsvColumn, readCsv } from "../../formats/csv.ts";
import { readText } from "../../spec/read-text.ts";
import { type IncidentAccount, readAccount } from "./account.ts";
import { type EventEntry, type EventField, entryOf, FIELDS } from "./vocabulary.ts";
import type { TimeDefaults } from "./when.ts";
import { yamlEntries } from "./yaml-entries.ts";

const KEYS = Object.keys(FIELDS) as EventField[];
/** Headings such as "Time (UTC)", which give the zone as well. */
const UTC_HEADINGS = ["time (UTC)", "timestamp (UTC)"];

const COLUMNS: Record<string, CsvColumn> = {
  ...Object.fromEntries(KEYS.map((key) => [key, { names: FIELDS[key], optional: true }])),
  at: { names: [...FIELDS.at, ...UTC_HEADINGS, "date"] },
  inUtc: { names: UTC_HEADINGS, optional: true },
};

/** Reads what people say happened, from CSV or else YAML. With no file, everything is unknown. */
export async function readEvents(path: string | undefined, defaults: TimeDefaults): Promise<IncidentAccount> {
  if (path === undefined) return readAccount([], defaults);
  // Read whole in either case, so that one limit on size and encoding holds for both formats.
  const text = await readText(path);
  const entries = /\.(csv|tsv|txt)$/i.test(path) ? await csvEntries(path) : yamlEntries(path, text);
  if (entries.length === 0) throw new UsageError(`${path}: holds no events`);
  return readAccount(entries, defaults);
}

async function csvEntries(path: string): Promise<EventEntry[]> {
  const entries: EventEntry[] = [];
  for await (const { line, cells } of readCsv(path, COLUMNS)) {
    const values: typeof cells = cells.inUtc ? { ...cells, at: cells.inUtc, zone: "UTC" } : cells;
    const entry = entryOf(
      `${path}:${line}`,
      KEYS.map((key) => [key, values[key] ?? ""]),
    );
    if (entry.at || entry.type || entry.what) entries.push(entry);
  }
  return entries;
}
