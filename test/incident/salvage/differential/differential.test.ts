import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect } from "vitest";
import { onAnyVersion } from "../../../support/any-version.ts";
import { Random } from "../../../support/random.ts";
import { DrawnCase } from "./draw.ts";
import { AUDIT, faultsOf } from "./oracle.ts";
import { playTransactions } from "./play.ts";

const test = onAnyVersion();

/** The cases of a batch have a schema each, and share its transactions and its one salvage. */
const CASES_IN_BATCH = Number(process.env.SALVAGE_CASES_IN_BATCH ?? 10);
const firstSeed = Number(process.env.SALVAGE_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.SALVAGE_BATCHES ?? 2) }, (_, at) => firstSeed + at);

/** Rare draws, in which keys or a counter's rows pass through several hands between the damage's transactions. */
const KEPT_SEEDS = process.env.SALVAGE_SEED ? [] : [7159, 7174, 8224, 8234, 8249, 9034, 9196, 9272];

for (const seed of [...seeds, ...KEPT_SEEDS]) {
  test(`later work stands, and damage is restored or listed: seed ${seed}`, {
    timeout: CASES_IN_BATCH * 12_000,
    tags: KEPT_SEEDS.includes(seed) ? ["long"] : [],
  }, async ({ lab }) => {
    const random = new Random(seed);
    const live = await lab.cluster();
    const methods = await live.sql(
      "select coalesce(array_to_string(enumvals, ' '), 'on off') from pg_settings where name = 'wal_compression'",
    );
    const method =
      methods
        .split(" ")
        .filter((each, _, all) => each !== "on" || all.length === 2)
        .at(seed % 4) ?? "off";
    const cases = Array.from({ length: CASES_IN_BATCH }, (_, at) => new DrawnCase(`case${at}`, random));
    await live.sql(
      [
        `alter system set wal_compression = ${method}`,
        "select pg_reload_conf()",
        AUDIT,
        ...cases.map((each) => each.setUp()),
      ].join(";\n"),
    );
    await live.backup("monday", [], { settle: false });
    const played = await playTransactions(live, cases, random);
    await live.step();

    const { exitCode, printed, out, report } = await lab.call([
      "salvage",
      await lab.drill({ integrity: "off" }),
      "--xid",
      ...played.culprits,
    ]);
    expect(exitCode, printed).toBe(0);
    expect(printed).not.toContain("The whole cluster had to be restored");
    const json = async (query) => JSON.parse(await live.sql(`select json_agg(x) from (${query}) rows(x)`));
    const tables = cases.flatMap(({ schema, columns }) => Object.keys(columns).map((table) => `${schema}.${table}`));
    const everyRow = () => json(tables.map((table) => `select to_jsonb(t) from ${table} t`).join(" union all "));
    const everyWrite = () => json("select to_jsonb(audit) from audit order by n");
    const [audit, latest] = [await everyWrite(), await everyRow()];
    await live.sql(await readFile(join(out, "salvage.sql"), "utf8"));
    const conflicts = parse(await readFile(join(out, "conflicts.csv")), { columns: true, bom: true });
    const counted = cases.filter(({ isCounted }) => isCounted).map(({ schema }) => `${schema}.parent`);
    const hiddenWork = report.assumptions.find(({ id }) => id === "hidden-later-work")?.text ?? "";

    const faults = faultsOf({ ...played, audit, latest, patched: await everyRow(), conflicts, counted, hiddenWork });
    const brief = (_, value) =>
      typeof value === "string" && value.length > 65 ? `${value.slice(0, 8)}…${value.length}` : value;
    expect(faults.map((fault) => JSON.stringify(fault, brief))).toEqual([]);
    expect((await everyWrite()).length, "the patch fired a trigger").toBe(audit.length);
  });
}
