import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { expectFailure, test } from "../../support/lab.ts";
import { PGBACKREST_SOURCE, pgbackrestCluster } from "../../support/pgbackrest.ts";

test("an incremental that missed a change is found, also through one that inherited it", async ({ lab }) => {
  const { live, backup } = await pgbackrestCluster(lab, "compress-type=none");
  await live.sql(`create table account(id int primary key, balance int) with (fillfactor = 40);
    insert into account select g, 100 from generate_series(1, 2000) g; checkpoint`);
  const file = join(live.dataDir, await live.sql("select pg_relation_filepath('account')"));
  await live.step();
  await execa("touch", ["-d", "1 hour ago", file, lab.path("then")]);
  await backup("--type=full");
  await live.sql("update account set balance = 0 where id % 10 = 0; checkpoint");
  // pgBackRest goes by size and time.
  await execa("touch", ["-r", lab.path("then"), file]);
  await backup("--type=incr");
  await backup("--type=incr");
  await live.step();
  await live.stop();

  const checks = [{ name: "stale", type: "sql", query: "select id from account where balance = 0", allowEmpty: true }];
  const outcome = await lab.run({ source: PGBACKREST_SOURCE, checks, integrity: "off", objectives: { window: "1ms" } });
  expect(outcome.check("stale").status).toBe("passed");
  expectFailure(outcome, "backups-disagree", "public.account");
  const { losses, backups } = outcome.report.window;
  expect(losses.map(({ name }) => name)).toEqual([expect.stringContaining(outcome.report.recovery.backup)]);
  expect(backups).toEqual([expect.stringMatching(/F$/)]);
});
