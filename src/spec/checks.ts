import * as z from "zod";
import { BUCKET_URL } from "../storage/location.ts";
import { duration, location, path, rate, text, timeLimit } from "./fields.ts";
import { httpKeys } from "./http-check.ts";
import { commandLine, programKeys } from "./program.ts";

const names = z.union([text.transform((name) => [name]), z.array(text).min(1)]);
const database = text.optional().describe("The drill's database unless set");
const timeout = timeLimit.prefault("30m");
const at = z.literal("latest").optional().describe("Run it only at this target");

const common = {
  name: text,
  database,
  severity: z.enum(["error", "warning"]).default("error").describe("A warning is reported without failing the drill"),
  allowEmpty: z.boolean().default(false).describe("Pass even if there were no rows to examine"),
  timeout,
  at,
};
const onTable = {
  ...common,
  table: text.describe("As in the catalog, such as booking or Sales.Order"),
  where: text.optional().describe("SQL condition that picks the rows to examine"),
};

const unique = z.strictObject({
  type: z.literal("unique"),
  ...onTable,
  columns: names.describe("Columns, or expressions such as lower(login)"),
});

const capacity = z
  .strictObject({
    type: z.literal("capacity"),
    ...onTable,
    by: names.describe("The columns that group the rows"),
    within: names.optional().describe("The parent's key, such as lesson.id"),
    limit: z.union([z.number(), text]).describe("A number, or a column of the parent"),
    sum: text.optional().describe("Add up this column rather than count rows"),
  })
  .transform((spec) => ({ ...spec, limit: /^\d+(\.\d+)?$/.test(`${spec.limit}`) ? Number(spec.limit) : spec.limit }))
  .refine(({ limit, within }) => typeof limit === "number" || within, {
    path: ["limit"],
    message: "a column needs `within` to name the parent's key, such as lesson.id",
  });

const reference = z
  .strictObject({
    type: z.literal("reference"),
    ...onTable,
    column: names.optional(),
    columns: names.optional().describe("The columns of a composite key"),
    to: names.describe("table.column, a list of them, or a table for its primary key"),
  })
  .refine(({ column, columns }) => !column !== !columns, "give one of column and columns")
  .transform(({ column, columns, ...spec }) => ({ ...spec, columns: columns ?? column ?? [] }));

const bound = z.union([z.number(), text]);
const sql = z.strictObject({
  type: z.literal("sql"),
  ...common,
  query: text.describe("One SELECT; it passes on no rows unless there is an expect"),
  expect: z
    .strictObject({
      equals: z.union([z.number(), z.string(), z.boolean()]).optional(),
      min: bound.optional(),
      max: bound.optional(),
    })
    .refine((bounds) => Object.keys(bounds).length > 0, "give equals, min or max")
    .refine(({ min, max }) => !(Number(min) > Number(max)), "min is above max")
    .optional(),
});

const freshness = z.strictObject({
  type: z.literal("freshness"),
  ...onTable,
  column: text,
  maxAge: duration.describe("How old the newest row may be at the recovery point"),
  timezone: text.optional().describe("The zone of a column that stores none; the database's unless set"),
});

const media = z
  .strictObject({
    type: z.literal("media"),
    ...onTable,
    column: text.optional().describe("The column that holds the object's key"),
    key: text
      .regex(/\{[^{}]+\}/, "must name a column in braces, such as video/{id}.mp4")
      .optional()
      .describe("Template of the object's key, with columns in braces"),
    store: location.describe(`A folder or ${BUCKET_URL}`),
    size: text.optional().describe("The column that holds the size in bytes"),
    checksum: text.optional().describe("The column that holds an MD5, SHA-1, SHA-256 or SHA-512 digest"),
  })
  .refine(({ column, key }) => column ?? key, "give column or key");

const erased = z
  .strictObject({
    type: z.literal("erased"),
    ...onTable,
    column: text,
    ledger: path.describe("Who was erased: CSV, or one id a line"),
    ledgerColumn: text.optional().describe("The ledger's heading for the ids, if it is not the column's name"),
    reapply: names.optional().describe("SQL that repeats the erasure; $1 is one id, or all of them in any($1)"),
  })
  .refine(({ at, reapply }) => !(at && reapply), {
    path: ["at"],
    message: "erasures must be repeated at every target, or a restore to an earlier one would bring people back",
  });

const reconcile = z.strictObject({
  type: z.literal("reconcile"),
  ...onTable,
  column: text,
  file: path.describe("The outside record, as CSV"),
  fileColumn: text.optional().describe("The file's heading for the keys, if it is not the column's name"),
});

const command = z.strictObject({
  type: z.literal("command"),
  name: text,
  database,
  severity: common.severity,
  timeout,
  at,
  run: commandLine.describe("A shell command, or a program and its arguments"),
  ...programKeys,
});

const http = z.strictObject({
  type: z.literal("http"),
  name: text,
  severity: common.severity,
  timeout: timeLimit.prefault("1m"),
  at,
  ...httpKeys,
});

const share = z.union([z.number(), text]).transform((written, context) => {
  const percent = /^(\d+(?:[.,]\d+)?) *%$/.exec(String(written).trim())?.[1]?.replace(",", ".");
  // A bare 1 could be one in a hundred, or everything.
  const value = percent === undefined ? (Number(written) < 1 ? Number(written) : Number.NaN) : Number(percent) / 100;
  if (!(value >= 0 && value <= 1)) context.addIssue({ code: "custom", message: "must be a percentage, such as 50%" });
  return value;
});

const drift = z.strictObject({
  type: z.literal("drift"),
  name: text,
  database: text.optional().describe("Every database unless set"),
  severity: common.severity,
  timeout,
  at,
  maxLoss: share.prefault("50%").describe("The share of a table's rows that may go between two passes"),
  ignore: names
    .default([])
    .describe("Tables, table.column, indexes or constraints that may shrink or go; * stands for anything"),
  accept: names.default([]).describe("The code that a failed run gave for a change that was meant"),
});

export const checkSchema = z.discriminatedUnion("type", [
  unique,
  capacity,
  reference,
  sql,
  freshness,
  media,
  erased,
  reconcile,
  command,
  http,
  drift,
]);
export type CheckSpec = z.output<typeof checkSchema> & { database?: string };
export type SpecOf<Type extends CheckSpec["type"]> = Extract<CheckSpec, { type: Type }>;

export const queueSchema = z.strictObject({
  name: text,
  database,
  table: text,
  pending: text.describe("SQL condition for a message that a worker has yet to send"),
  since: text.optional().describe("Column that says when the message was queued"),
  rate: rate.optional().describe("How fast the worker sends, such as 50/s"),
  maxPending: z.int().min(0).optional().describe("The drill fails if more messages than this would be sent again"),
  watch: timeLimit.prefault("15s").describe("How long to watch the services drain it, once they are up"),
  timeout,
});
export type QueueSpec = z.output<typeof queueSchema>;
