import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { UsageError } from "../../src/core/errors.ts";
import { loadDrill } from "../../src/drill/file/load.ts";
import { readEvents } from "../../src/tasks/postmortem/events-file.ts";

const folder = mkdtempSync(join(tmpdir(), "yaml-"));
afterAll(() => rmSync(folder, { recursive: true }));
const path = join(folder, "file.yaml");
const HEAD = "name: club\nsource: { type: basebackup, backups: ./backups }\n";
const times = (n, line) => Array.from({ length: n }, (_, i) => line(i)).join("");
const LIMIT = "limit of 50,000";

describe.each([
  ["a drill file", () => loadDrill(path)],
  ["an events file", () => readEvents(path, {})],
])("%s is refused quickly", (_, read) => {
  test.each([
    ["with 90,000 keys", times(90_000, (i) => `k${i}: 1\n`), LIMIT],
    ["with a long list", `checks: [${"1,".repeat(500_000)}]`, LIMIT],
    ["with a million blank lines", "\n".repeat(1_000_000), LIMIT],
    ["with endless brackets", "[".repeat(1_000_000), LIMIT],
    ["with aliases that multiply", `a: &a [${"1,".repeat(10_000)}]\nchecks: [${"*a,".repeat(90)}]`, LIMIT],
    ["with aliases of a long value", `a: &a ${"x".repeat(500_000)}\nchecks: [${"*a,".repeat(20_000)}]`, LIMIT],
    ["with unknown keys up to the limit", `{${times(24_000, (i) => `k${i},`)}}`, "unknown key"],
    ["with bad items up to the limit", `checks: [${"{},".repeat(16_000)}]`, ""],
    ["with stray commas up to the limit", `checks: [${",".repeat(49_000)}]`, ""],
    ["with brackets up to the limit", "[".repeat(49_000), ""],
    ["with anchors up to the limit", `checks: [${times(9000, (i) => `&a${i} 1,*a${i},`)}]`, ""],
  ])("%s", { timeout: 10_000 }, async (_, text, cause) => {
    writeFileSync(path, text);
    const error = await read().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(/file\.yaml:\d+: /);
    expect(error.message).toContain(cause);
  });
});

test("a drill with 1,500 checks is within the limit", async () => {
  const check = (i) => `  - { name: check ${i}, type: unique, table: t${i}, columns: [a, b], where: a > 0 }\n`;
  writeFileSync(path, `${HEAD}checks:\n${times(1500, check)}`);
  expect((await loadDrill(path)).checks).toHaveLength(1500);
});
