import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as z from "zod";
import { FOLDER, generateSchemas } from "../../scripts/schemas.ts";

const published = (name) => readFileSync(new URL(name, FOLDER), "utf8");

test.each(Object.entries(generateSchemas()))(
  "%s is current; `npx tsx scripts/schemas.ts` rewrites it",
  (name, text) => {
    expect(published(name)).toBe(text);
  },
);

test("the drill file's schema takes a short drill and refuses a misspelt key", () => {
  const schema = z.fromJSONSchema(JSON.parse(published("drill.schema.json")));
  const check = { name: "one", type: "unique", table: "booking", columns: ["id"] };
  const drill = { name: "club", source: { type: "basebackup", backups: "./backups" }, checks: [check] };
  expect(schema.safeParse(drill).error).toBeUndefined();
  expect(schema.safeParse({ ...drill, checks: [{ ...check, were: "true" }] }).success).toBe(false);
});
