import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { runbookAssumptions, timedBy } from "../../../src/drill/assumptions/runbook.ts";
import { withSettledFindings } from "../../../src/drill/assumptions/settled.ts";
import { loadDrill } from "../../../src/drill/file/load.ts";
import { completeFrom, readConfiguration } from "../../../src/postgres/configuration.ts";
import { aboutConfiguration } from "../../../src/recovery/physical/assumptions.ts";
import { describeReport } from "../../../src/report/describe.ts";
import { toMarkdown } from "../../../src/report/markdown.ts";
import { applicable } from "../../../src/result/assumptions.ts";
import { assuming, MINUTE, sampleReport } from "../../report/sample.ts";
import { test } from "../../support/desk.ts";

const FAILED = { verdict: "failed", failure: { code: "wal-gap", message: "", hint: "" }, measuredMs: null };
const at = (requested, ids, rest) =>
  sampleReport({ target: { requested, resolved: null, seed: null }, assumptions: assuming(...ids), ...rest });

/** The ids under "Needs your attention". All the others must still be in the report. */
function attention(report) {
  const text = toMarkdown(describeReport(report));
  for (const { id } of report.assumptions) expect(text).toContain(`About ${id}.`);
  const section = /Needs your attention(.*?)\n## /s.exec(text)?.[1] ?? "";
  return report.assumptions.map(({ id }) => id).filter((id) => section.includes(`About ${id}.`));
}

test.for([
  ["worst was timed", [at("worst", []), at("latest", ["worst-unprojected"])], {}, []],
  ["worst was not", [at("latest", ["worst-unprojected"])], {}, ["worst-unprojected"]],
  ["worst failed", [at("worst", [], FAILED), at("latest", ["worst-unprojected"])], {}, ["worst-unprojected"]],
  ["worst met its objective", [at("worst", ["replay-barely-keeps-up"])], {}, []],
  ["worst missed it", [at("worst", ["replay-barely-keeps-up"], { rtoMs: MINUTE })], {}, ["replay-barely-keeps-up"]],
  ["only the older backup is small", [at("worst", ["size-unprojected"]), at("latest", [])], {}, []],
  [
    "no size was judged at latest",
    [at("worst", ["size-unprojected"]), at("latest", ["stepped"])],
    {},
    ["size-unprojected"],
  ],
  ["a fault was mended since", [at("worst", ["no-checksums", "no-probes"]), at("latest", [])], {}, []],
  ["it was not", [at("worst", ["no-checksums"]), at("latest", ["no-checksums"])], {}, ["no-checksums", "no-checksums"]],
  ["latest cannot tell", [at("worst", ["no-checksums"]), at("latest", [], FAILED)], {}, ["no-checksums"]],
  ["an older point has a hole after it", [at("worst", ["later-hole"]), at("latest", [])], {}, ["later-hole"]],
  ["the timeline is named", [at("latest", ["other-timelines", "abandoned-timeline"])], { timeline: 2 }, []],
  ["it is not", [at("latest", ["other-timelines"])], {}, ["other-timelines"]],
  ["nothing can be done", [at("latest", ["page-cache", "certificates", "unchecked-indexes", "dump-time"])], {}, []],
  ["a real recovery needs it", [at("latest", ["certificates"], { kind: "restore" })], {}, ["certificates"]],
])("what needs attention when %s", ([, reports, drill, expected]) => {
  expect(withSettledFindings(reports, drill).flatMap(attention)).toEqual(expected);
});

test("a configuration outside the backup is a finding until the drill knows where all of it is", async ({ desk }) => {
  const [data, etc] = [desk.path("data"), desk.path("etc")];
  for (const folder of [data, etc]) await mkdir(folder);
  const about = (configuration) => applicable(aboutConfiguration(configuration)).map(({ id }) => id);
  const supplied = async () => about(await readConfiguration(data, { main: etc }));
  expect(about(await readConfiguration(data))).toEqual(["configuration-absent"]);
  const answer = { major: 15, inFiles: new Map(), onCommandLine: new Map() };
  expect(about(completeFrom(answer, await readConfiguration(data)))).toEqual(["configuration-elsewhere"]);

  await writeFile(`${etc}/postgresql.conf`, "ssl = on\nhba_file = '/nowhere/pg_hba.conf'\ninclude_dir 'conf.d'\n");
  for (const name of ["pg_hba.conf", "pg_ident.conf"]) {
    expect(await supplied()).toEqual(["configuration-absent"]);
    await writeFile(`${etc}/${name}`, "");
  }
  expect(await supplied()).toEqual(["configuration-absent"]);
  await mkdir(`${etc}/conf.d`);
  expect(await supplied()).toEqual(["configuration-elsewhere"]);
});

test("no shipped runbook is complained of once it is filled in", async ({ desk }) => {
  for (const name of await readdir("runbooks")) {
    await writeFile(desk.path(name), (await readFile(`runbooks/${name}`, "utf8")).replaceAll("TBD", "2m"));
    const drill = await loadDrill(await desk.drillFile({ runbook: name, tabletop: { phases: { fetch: "1m" } } }));
    expect(runbookAssumptions(drill, timedBy(sampleReport().phases, undefined))).toEqual([]);
  }
});
