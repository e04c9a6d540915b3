// Writes the published JSON Schemas from the zod schemas: npx tsx scripts/schemas.ts
import { mkdirSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import * as z from "zod";
import { drillSchema } from "../src/drill/file/schema.ts";
import { reportSchema } from "../src/result/report.ts";

export const FOLDER = new URL("../schemas/", import.meta.url);

/** Draft 7 is the newest that every editor reads. As input, a report may have fields that were added later. */
export function generateSchemas(): Record<string, string> {
  const textOf = (title: string, schema: z.ZodType): string =>
    `${JSON.stringify({ title, ...z.toJSONSchema(schema, { target: "draft-7", io: "input", override: dropUnicodePattern }) }, null, 2)}\n`;
  return {
    "drill.schema.json": textOf("pgrehearse drill file", drillSchema),
    "report.schema.json": textOf("pgrehearse report.json", reportSchema),
  };
}

/** Many validators misread `\p{…}`, and would then refuse good files. */
function dropUnicodePattern({ jsonSchema }: { jsonSchema: { pattern?: string } }): void {
  if (jsonSchema.pattern?.includes("\\p{")) delete jsonSchema.pattern;
}

if (import.meta.url === pathToFileURL(process.argv[1] ?? "").href) {
  mkdirSync(FOLDER, { recursive: true });
  for (const [name, text] of Object.entries(generateSchemas())) writeFileSync(new URL(name, FOLDER), text);
}
