import { appendFile, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { parse } from "yaml";
import { expectFailure, expectPassed, Lab, test } from "../../support/lab.ts";

const assumed = ({ report }, id) => report.assumptions.find((each) => each.id === id)?.text;
const setting = (name, equals) => ({
  name,
  type: "sql",
  query: `select current_setting('${name}')`,
  expect: { equals },
});
const STATEMENTS = {
  name: "statements",
  type: "sql",
  query: "select count(*) from pg_stat_statements",
  expect: { min: 0 },
};

describe("configuration that is kept outside the backup", () => {
  let lab: Lab;
  let config: string;
  let middle: string;

  beforeAll(async () => {
    lab = await Lab.create();
    const live = await lab.cluster({ conf: "shared_preload_libraries = 'pg_stat_statements'" });
    await live.backup("monday", ["--no-manifest"], { settle: false });
    await live.sql(`create extension pg_stat_statements; create extension seg; create extension pg_prewarm;
      create table note as select 1 as student_id; create schema app; create table app.student();
      set allow_system_table_mods = on; update pg_proc set probin = '$libdir/seg-2' where probin = '$libdir/seg'`);
    await live.step();
    middle = `xid:${await live.commit("select 1")}`;
    await live.step();
    await live.stop();
    config = join(lab.repo, "etc");
    await mkdir(join(config, "conf.d"), { recursive: true });
    for (const name of ["postgresql.conf", "pg_hba.conf"])
      await rename(join(lab.backups, "monday", name), join(config, name));
    await appendFile(join(config, "postgresql.conf"), "include_dir = 'conf.d'\nhba_file = '/etc/club/pg_hba.conf'\n");
    await writeFile(
      join(config, "conf.d/club.conf"),
      "shared_preload_libraries = 'pg_stat_statements, auto_explain'\nwork_mem = 7MB\nsearch_path = 'app, public'\nauto_explain.log_min_duration = 0\n",
    );
  });
  afterAll(() => lab.close());

  test("is worked out from the data, paused too, and is not claimed", async () => {
    const keys = { checks: [STATEMENTS], integrity: "off", recovery: "as-configured" };
    const outcome = await lab.run(keys);
    expectPassed(outcome, 2);
    expect(assumed(outcome, "libraries-inferred")).toContain("needs pg_stat_statements in");
    expect(assumed(outcome, "procedure")).toContain("not as configured");
    expect(assumed(outcome, "extensions-absent")).toContain("library of seg,");
    const stepped = await lab.run({ ...keys, targets: [middle, "latest"] });
    expect(stepped.exitCode, stepped.printed).toBe(0);
  });

  test("is read from config:, with its includes and its order, and init finds it", { tags: "long" }, async () => {
    await rm(lab.path("drill.yaml"), { force: true });
    await lab.call(["init", "repo"], { out: false });
    const written = parse(await readFile(lab.path("drill.yaml"), "utf8"));
    expect(written.config).toBe("./repo/etc");
    const checks = [
      written.checks.find(({ type }) => type === "reference"),
      STATEMENTS,
      setting("shared_preload_libraries", "pg_stat_statements,auto_explain"),
      setting("auto_explain.log_min_duration", "0"),
    ];
    expectPassed(await lab.run({ config, checks }), 2);
    const { report } = await lab.call(["restore", "drill.yaml", "--to", "restored"]);
    expect(report.cutover.join()).toMatch(/cp -RL .*etc\/conf.d .*etc\/pg_hba.conf.*hba_file = /s);
    expect(assumed({ report }, "configuration-elsewhere")).toContain("contain postgresql.conf, /etc/club/pg_hba.conf.");
    expect((await lab.run({ config: "./absent" })).exitCode).toBe(2);
    const unread = await lab.call(["restore", await lab.drill(), "--to", "restored-without"]);
    expect(unread.report.cutover.join()).toMatch(/lacks.*: postgresql.conf with .*, pg_hba.conf\..*data_directory/s);
  });

  test("that lacks a library which a check needs does not blame the backup", async () => {
    await writeFile(lab.path("bare.conf"), "");
    expectFailure(
      await lab.run({ config: "./bare.conf", checks: [STATEMENTS] }),
      "sandbox-unavailable",
      "pg_stat_statements",
      4,
    );
  });
});
