import * as z from "zod";

export const INDEX_KINDS = ["index", "unique index", "primary key"] as const;

const indexOrConstraintSchema = z.object({
  kind: z.enum([...INDEX_KINDS, "exclusion constraint", "foreign key", "check constraint"]),
  name: z.string(),
  columns: z.array(z.string()).describe("Its keys in order, and then any others that its expressions read"),
  references: z.string().optional().describe("A foreign key's parent table"),
  details: z.string().optional().describe("A digest of its expressions, by which it is known under a new name"),
});

const tableSchema = z.object({
  database: z.string(),
  name: z.string().describe("schema.name; partitions count towards their table"),
  columns: z.array(z.string()),
  rows: z.number().nullable().describe("Null for an unlogged table"),
  isSampled: z.boolean(),
  notNull: z.array(z.string()).optional().describe("Those of its columns"),
  indexesAndConstraints: z.array(indexOrConstraintSchema).optional(),
});

/** What a `drift` check saw at one point: a line of census.jsonl, for the next run to compare with. */
export const censusSchema = z.object({
  check: z.string(),
  at: z.number().describe("The recovery point, in microseconds since 1970"),
  tables: z.array(tableSchema),
});

export type Census = z.infer<typeof censusSchema>;
export type CountedTable = z.infer<typeof tableSchema>;
export type IndexOrConstraint = z.infer<typeof indexOrConstraintSchema>;

/** What a `drift` check has to compare with. `since` tells one loss from the next. */
export type Baseline =
  { kind: "found"; census: Census } | { kind: "none" } | { kind: "later" } | { kind: "lost"; since: number };
