import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { CONTENTS_QUERY } from "./history/model.ts";

const EXIT_CODES = {
  passed: 0,
  "objective-missed": 3,
  "objective-unjudged": 4,
  "target-ambiguous": 4,
  "source-unavailable": 4,
};

/** The documented exit status of each outcome that the oracle predicts. */
export const exitCodeOf = (code) => EXIT_CODES[code] ?? 1;

/** Runs one drill with the built command. Returns its exit status, and what it reported for each target in turn. */
export async function runDrill(site, targets, keys) {
  const { command = "run", rpo, integrity = "off", timeline, mirror, asksProduction, window } = keys;
  const { socketDir, port } = site.serverOf.get(site.model.production);
  const { lab, repository, mirrorDir } = site;
  const copies = { first: [mirrorDir, lab.repo], last: [lab.repo, mirrorDir] }[mirror] ?? [lab.repo];
  const drill = {
    name: "simulated",
    ...lab.defaults,
    source: await repository.sourceFor(copies),
    database: "postgres",
    integrity,
    timeline,
    ...(asksProduction && { production: `postgresql://postgres@/postgres?host=${socketDir}&port=${port}` }),
    ...(command === "run" && (targets.length > 1 ? { targets } : { target: targets[0] })),
    ...(rpo && { objectives: { rpo, window } }),
    checks: [{ name: "contents", type: "sql", query: CONTENTS_QUERY, expect: { min: "commits" } }],
  };
  const file = lab.path("drill.yaml");
  await writeFile(file, stringify(drill));
  const recovered = command === "restore" ? site.addServer() : undefined;
  const options = recovered ? ["--target", targets[0], "--to", recovered.dataDir] : [];
  const { exitCode, printed, out } = await lab.call([command, file, ...options]);
  if (exitCode === 2) throw new Error(`The drill file was refused:\n${printed}`);
  const paths = (await readdir(out, { recursive: true })).filter((path) => path.endsWith("report.json"));
  const reports = await Promise.all(paths.map(async (path) => JSON.parse(await readFile(join(out, path), "utf8"))));
  const outcomes = targets.map((target) => {
    const report = reports.find((it) => it.target.requested === target);
    if (!report) return { code: "no-report", message: printed.slice(-500) };
    return {
      code: report.failure?.code ?? report.verdict,
      contents: report.checks.find(({ name }) => name === "contents")?.value ?? undefined,
      backup: report.recovery?.backup,
      message: report.failure?.message,
      window: report.window,
      transactionsBehind: report.production?.transactionsBehind,
    };
  });
  if (recovered && exitCode === 0) outcomes[0].contents = await contentsOf(recovered);
  return { exitCode, outcomes };
}

/** What a restore left is read by stock PostgreSQL, and not taken from its report. */
async function contentsOf(server) {
  await server.start();
  return server.value(CONTENTS_QUERY).finally(() => server.stop());
}
