import type { TableColumn } from "../../postgres/catalog/tables.ts";
import { exampleBucketUrl } from "../../storage/location.ts";
import { belongsToJobSystem, jobQueueOf } from "./job-tables.ts";
import { type ApplicationSchema, familyOf, type KnownTable, snakeCase } from "./schema.ts";

/** An entry for `checks`, or one without a `type` for `outbound.queues`. */
export interface Suggestion {
  entry: { name: string; type?: string; [key: string]: unknown };
  why: string;
  /** Why it is written as a comment rather than switched on. */
  doubt?: string;
}

const EACH_KIND = 20;
const LIMIT = /(^|_)(capacity|seats|quota|slots|places|spots)($|_)|^max_[a-z_]+s$|_limit$/;
const AMOUNT = /^(quantity|qty|seats|places|guests|party_size)$/;
const MEDIA =
  /(^|_)(object|s3|storage|file|blob|media|image|photo|picture|video|audio|avatar|attachment|document|thumbnail)_?(key|path)$|^(avatar|attachment|filename|file_name|photo|image)$/;
const OUTBOX = /outbox|outgoing|(^|_)(queues?|jobs?|notifications?|webhooks?|deliveries|emails?|mails?)$/;
const TRAIL = /(^|[_.])(audits?|logs?|history|histories|events?|archived?|versions?|trail)($|_)/;
const DONE = /^(is_)?(sent|processed|published|delivered|dispatched|completed|finished|done)(_at|_on)?$/;
const MADE = /^(created|inserted|enqueued|queued|occurred)(_at|_on)?$/;

/** Guesses from names and types. Nothing is switched on until it has been tried on the copy. */
export function suggest(schema: ApplicationSchema): Suggestion[] {
  return [filled, capacities, references, media, queues].flatMap((kind) => kind(schema).slice(0, EACH_KIND));
}

function columnOf(table: KnownTable, pattern: RegExp, ...families: string[]): TableColumn | undefined {
  return table.columns.find(({ name, type }) => pattern.test(snakeCase(name)) && families.includes(familyOf(type)));
}

function filled({ tables }: ApplicationSchema): Suggestion[] {
  const lasting = tables.filter(
    (table) => table.pages > 0 && !OUTBOX.test(snakeCase(table.name)) && !belongsToJobSystem(table),
  );
  return lasting.slice(0, 1).map(({ written, sql }) => ({
    entry: {
      name: `${written} has rows`,
      type: "sql",
      query: `select exists (select from ${sql})`,
      expect: { equals: true },
    },
    why: "The largest table did not come back empty.",
  }));
}

function capacities({ links }: ApplicationSchema): Suggestion[] {
  return links.flatMap(({ table, column, parent, key }) => {
    const limit = columnOf(parent, LIMIT, "number")?.name;
    if (!limit || table === parent) return [];
    const name = `${table.written} by ${column} within ${limit}`;
    const sum = columnOf(table, AMOUNT, "number")?.name;
    const entry = {
      name,
      type: "capacity",
      table: table.written,
      by: column,
      within: `${parent.written}.${key}`,
      limit,
      sum,
    };
    const status = table.columns.find((each) => /^(status|state|cancell?ed(_at)?)$/.test(snakeCase(each.name)));
    const advice = status ? ` If some rows take no room, add a where on ${status.name}.` : "";
    // A wrong guess passes by luck, so trying it proves nothing.
    const doubt = `Switch it on if it really limits these rows.${advice}`;
    return { entry, why: `${parent.written}.${limit} looks like a limit.`, doubt };
  });
}

function references({ links }: ApplicationSchema): Suggestion[] {
  return links
    .filter(({ declared, table }) => !declared && !belongsToJobSystem(table))
    .map(({ table: { written: table }, column, parent, key }) => ({
      entry: { name: `${table}.${column} exists`, type: "reference", table, column, to: `${parent.written}.${key}` },
      why: `${table}.${column} has no foreign key.`,
      ...(TRAIL.test(snakeCase(table)) && { doubt: "It looks like a record of the past, which outlives its rows." }),
    }));
}

function media({ tables }: ApplicationSchema): Suggestion[] {
  return tables.flatMap((table) => {
    const columns = table.columns.filter(({ name, type }) => MEDIA.test(snakeCase(name)) && familyOf(type) === "text");
    const size = columns.length === 1 ? columnOf(table, /(^|_)(size|bytes)$/, "number")?.name : undefined;
    return columns.map(({ name: column }) => ({
      entry: {
        name: `${table.written}.${column} is stored`,
        type: "media",
        table: table.written,
        column,
        store: exampleBucketUrl("BUCKET/PREFIX"),
        size,
      },
      why: `${table.written}.${column} looks like the key of a stored file.`,
      doubt: "Set store to the folder or bucket that holds the files.",
    }));
  });
}

function knownQueue(table: KnownTable, all: KnownTable[]): Suggestion | undefined {
  const queue = jobQueueOf(table, all);
  if (!queue) return undefined;
  const { system, pending, since } = queue;
  return {
    entry: { name: table.written, table: table.written, pending, since },
    why: `${table.written} holds the jobs of ${system}.`,
  };
}

function queues({ tables }: ApplicationSchema): Suggestion[] {
  const known = tables.flatMap((table) => knownQueue(table, tables) ?? []);
  const others = tables.filter((table) => !belongsToJobSystem(table));
  return [...known, ...others.flatMap(guessedQueue)];
}

function guessedQueue(table: KnownTable): Suggestion | [] {
  const done = columnOf(table, DONE, "time", "bool");
  const status = table.columns.find(({ name }) => /^(status|state)$/i.test(name));
  if (!OUTBOX.test(snakeCase(table.name)) || !(done || status || /outbox/i.test(table.name))) return [];
  const guess = status ? `${status.sql} = 'pending'` : "true";
  const pending = done ? `${done.sql} ${done.type === "bool" ? "is not true" : "is null"}` : guess;
  return {
    entry: { name: table.written, table: table.written, pending, since: columnOf(table, MADE, "time")?.name },
    why: `${table.written} looks like an outbox.`,
    ...(!done && { doubt: "Set pending to the condition by which the worker picks rows." }),
  };
}
