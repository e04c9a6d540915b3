import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { describe, expect, test } from "vitest";
import { readReport } from "../../src/evidence/read-report.ts";
import { describeReport } from "../../src/report/describe.ts";
import { escapeMarkdown } from "../../src/report/escape.ts";
import { toMarkdown } from "../../src/report/markdown.ts";
import { type Screen, toTerminal } from "../../src/report/terminal.ts";
import { skippedResult } from "../../src/result/check.ts";
import type { Report } from "../../src/result/report.ts";
import { assuming, BISECT, check, declared, MINUTE, measured, reportSaying, SALVAGE, sampleReport } from "./sample.ts";

const renderMarkdown = (report: Report): string => toMarkdown(describeReport(report));
const renderTerminal = (report: Report, screen: Screen): string => toTerminal(describeReport(report), screen);

const plain = (report) => renderTerminal(report, { color: false, width: Number.POSITIVE_INFINITY });

describe.each([
  ["terminal", plain],
  ["Markdown", renderMarkdown],
])("the %s report", (_, render) => {
  test("tells what was measured, declared and left out of the RTO", () => {
    const text = render(sampleReport({ rtoMs: 15 * MINUTE }));
    for (const phrase of [
      "Objective missed",
      "10m measured, 7m declared",
      "objective 15m missed by 2m",
      "excludes decide (untested)",
      "24 GB at 100 MB/s, estimated 3m",
      "waiting for WAL 12s",
      "An outage this long would use 7.8% of the 30-day error budget",
      "99.5% allows 3h 36m of downtime in 30d",
      "1,200 messages would be sent again",
    ]) {
      expect(text).toContain(phrase);
    }
  });

  test("lists the checks that failed first, and those that were never reached in one line", () => {
    const unreached = ["third", "fourth"].map((name) => skippedResult({ name, type: "sql", severity: "error" }));
    const text = render(
      sampleReport({ checks: [check("sound"), check("broken", { status: "failed" }), ...unreached] }),
    );
    expect(text).toMatch(/broken.*sound.*The run ended before 2 checks: "third", "fourth"\./s);
    expect(text).not.toContain("skipped");
  });

  test("opens with the cluster, its size, the repository and the backup's age", () => {
    expect(render(sampleReport())).toMatch(
      /PostgreSQL 15.*61 GB restored.*\/backups\/club.*monday, 1d 9h old.*Recovery time/s,
    );
  });

  test("puts what is particular to the run before the timeline, the gravest first, each with what to do", () => {
    const text = render(
      sampleReport({ assumptions: assuming("hardware", "new-kind", "no-checksums", "unlogged-tables") }),
    );
    expect(text).toMatch(
      /About unlogged-tables.*SET LOGGED.*About no-checksums.*pg_checksums.*About new-kind.*Timeline/s,
    );
    expect(text.split("Standing limits")[0]).not.toContain("About hardware");
  });

  test("says first that the copy was in memory, and does not call the objective met", () => {
    const text = render(sampleReport({ assumptions: assuming("later-hole", "scratch-in-memory") }));
    expect(text).toMatch(/into memory.*Backup monday was restored.*About scratch-in-memory.*About later-hole/s);
    expect(text).not.toContain("30m met");
  });

  test("does not call the objective met by a backup that is smaller than production's", () => {
    expect(render(sampleReport({ assumptions: assuming("size-unprojected") }))).not.toContain("30m met");
  });

  test("of format 1 shows what it has, and calls none of its usual assumptions a finding", async () => {
    const text = render(await readReport(join(import.meta.dirname, "../evidence/stored-v1.json")));
    expect(text).not.toContain("Needs your attention");
    expect(text).toContain("read from the page cache");
  });

  test("of a target that shared its restore does not call the replay unfinished", () => {
    const phases = [measured("replay", 4 * MINUTE, MINUTE, { complete: false })];
    expect(render(sampleReport({ phases }))).toContain("went on to a later target");
  });

  test("of a failed run gives the cause and the hint, and claims no recovery time", () => {
    const failure = { code: "wal-gap", message: "The segment 0004 is absent.", hint: "Take a new backup." };
    const phases = [measured("replay", 4 * MINUTE, MINUTE, { complete: false }), declared("verify", null)];
    const text = render(sampleReport({ verdict: "failed", failure, phases, measuredMs: null }));
    for (const phrase of [
      "Failed: wal-gap",
      failure.message,
      failure.hint,
      "did not finish",
      "objective 30m untested",
    ]) {
      expect(text).toContain(phrase);
    }
    expect(text).not.toContain("30m met");
  });

  test("names a failing check's offenders and counts the rest", () => {
    const checks = [check("seats", { status: "failed", violations: 12, samples: ["id=3", "id=4"] })];
    expect(render(sampleReport({ checks }))).toContain("offenders: id=3; id=4; and 10 more");
  });

  test("of a bisect gives the culprit and the target to recover to, and no RTO", () => {
    const text = render(BISECT);
    expect(text).toMatch(/Culprit found.*741.*0\/3000060.*before-xid:741.*public.booking \(altered\)/s);
    expect(text).not.toContain("RTO");
  });

  test("of a salvage tells what the patch leaves, fires and saves", () => {
    expect(render(SALVAGE)).toMatch(
      /Patch incomplete.*11 conflicts: its parent is gone.*refused: it has no primary key.*send_mail.*public.payment/s,
    );
  });

  test("lets no text steer a terminal or start a line of its own", () => {
    const text = render(reportSaying("a\u001b[2J\u009b\u202e\u0007\r\n# forged"));
    expect(text.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(text).not.toMatch(/^\s*# forged/m);
  });
});

test("the text timeline draws overlap as overlap", () => {
  const bar = (name) => new RegExp(`^  ${name} .* ([·░█]+)$`, "m").exec(plain(sampleReport()))[1];
  expect(bar("fetch")).toBe("█".repeat(16).padEnd(40, "·"));
  expect(bar("load")).toBe(`····${"░".repeat(8)}`.padEnd(40, "·"));
});

test("the summary fits a narrow terminal, and colour changes none of its text", () => {
  const report = sampleReport({ checks: [check("every confirmed booking has a seat of its own in its lesson")] });
  const [colored, bare] = [true, false].map((color) => renderTerminal(report, { color, width: 80 }));
  expect(Math.max(...bare.split("\n").map(({ length }) => length))).toBeLessThanOrEqual(80);
  expect(colored).not.toBe(bare);
  expect(stripVTControlCharacters(colored)).toBe(bare);
});

test.each([
  ["student_id", "student_id"],
  ["_a_ *b* `c`", "\\_a\\_ \\*b\\* \\`c\\`"],
  ["a | b\nc", "a \\| b c"],
  ["![x](http://h) <img> &amp;", "!\\[x\\](http\\://h) \\<img\\> \\&amp;"],
  ["- item", "\\- item"],
  ["1. item", "1\\. item"],
  ["@team #1", "\\@team \\#1"],
])("%j stays text in Markdown", (text, escaped) => {
  expect(escapeMarkdown(text)).toBe(escaped);
});
