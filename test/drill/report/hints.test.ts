import { expect, test } from "vitest";
import { buildProgram } from "../../../src/cli/program.ts";
import { hintFor } from "../../../src/drill/report/hints.ts";
import { assuming, check } from "../../report/sample.ts";
import { never } from "../../support/desk.ts";

const OWN = "Take a new base backup now.";
const hint = (code, context) => hintFor({ code, message: "", hint: OWN }, context);
const failing = (type, status = "failed") => [check("one seat", { type, status })];

test("a drill's failed check gives the bisect command, with the check's name", () => {
  expect(hint("check-failed", { kind: "drill", checks: failing("unique") })).toContain(
    "bisect DRILL --check 'one seat'",
  );
});

test.for([
  ["a salvage", { kind: "salvage", checks: failing("unique") }, "--xid"],
  ["a dump", { kind: "drill", checks: failing("unique"), recovery: { dumpTakenAt: "2027" } }, "older dump"],
  ["a drift", { kind: "drill", checks: failing("drift") }, "migrations"],
  ["stale data", { kind: "drill", checks: failing("freshness") }, "pg_stat_archiver"],
  [
    "a missing library",
    { kind: "drill", checks: failing("command"), assumptions: assuming("extensions-absent") },
    "Install",
  ],
  ["a check that could not run", { kind: "drill", checks: failing("sql", "error") }, OWN],
])("%s is not sent to bisect", ([, context, advice]) => {
  expect(hint("check-failed", context)).toContain(advice);
  expect(hint("check-failed", context)).not.toContain("bisect");
});

test.for(["restore", "extract", "bisect", "salvage", "transactions"])(
  "%s is not told to take a new backup, nor to use an option that it lacks",
  async (kind) => {
    for (const code of ["wal-gap", "wal-corrupt", "backup-damaged", "target-before-backup"]) {
      const text = hint(code, { kind });
      const name = /pgrehearse (\w+) with/.exec(text)?.[1] ?? kind;
      const { options } = (await buildProgram([name], never)).commands.find((each) => each.name() === name);
      expect(text).not.toBe(OWN);
      expect(options.map(({ long }) => long)).toEqual(expect.arrayContaining(text.match(/--[\w-]+/g) ?? []));
    }
  },
);

test.for(["wal-gap", "wal-corrupt", "backup-damaged", "integrity-failed", "timeline-conflict"])(
  "init, which has no drill file yet, names only its own options for %s",
  async (code) => {
    const text = hint(code, { kind: "init" });
    const { options } = (await buildProgram(["init"], never)).commands.find((each) => each.name() === "init");
    expect(text).not.toMatch(/drill file|pgrehearse (run|backups)/);
    expect(options.map(({ long }) => long)).toEqual(expect.arrayContaining(text.match(/--[\w-]+/g) ?? []));
  },
);

test.for([
  ["init", "Install it, or set sandbox.image to an image.", /^Install it, or give --image an image\.$/],
  ["init", "Point sandbox.workDir or TMPDIR at a disk.", /^Point TMPDIR at a disk\.$/],
  ["init", "To wait longer, raise sandbox.stallAfter.", /stallAfter\. That needs a drill file/],
  ["transactions", "Thaw it. Meanwhile --backup monday can be read.", /^Thaw it\.$/],
  ["restore", "Thaw it. Meanwhile --backup monday can be read.", /--backup monday/],
])("%s makes its own of: %s", ([kind, own, expected]) => {
  expect(hintFor({ code: "source-unavailable", message: "", hint: own }, { kind })).toMatch(expected);
});

test("backups, which only lists, is not told to restore or to take a backup", () => {
  for (const code of ["wal-gap", "wal-corrupt", "backup-damaged"])
    expect(hint(code, { kind: "backups" })).not.toMatch(/--|new base backup|pgrehearse backups/);
});
