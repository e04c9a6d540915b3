import { rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { expectPassed } from "../../support/lab.ts";

const test = onAnyVersion();

test("a restore to an earlier point leads with the commits that it leaves behind", async ({ lab }) => {
  const live = await lab.cluster({ conf: "autovacuum = off" });
  await live.backup("monday");
  for (let n = 1; n <= 5; n++) await live.step();
  await live.stop();
  const drill = await lab.drill({ integrity: "off" });
  const restore = (name, target) => lab.call(["restore", drill, "--target", target, "--to", lab.path(name)]);

  const earlier = await restore("earlier", live.steps[2].after);
  expectPassed(earlier, 2);
  expect(earlier.report.discarded).toMatchObject({ commits: 3, isLowerBound: false });
  const [from, before, after] = [2, 4, 5].map((n) => Date.parse(live.steps[n].after));
  expect(earlier.report.discarded.ms).toBeGreaterThan(before - from);
  expect(earlier.report.discarded.ms).toBeLessThan(after - from + 1);
  expect(earlier.stdout).toMatch(/It discards 3 later commits.*salvage/s);
  expect(earlier.stdout).not.toContain("Data loss");

  expect((await restore("latest", "latest")).report.discarded).toBeUndefined();

  await rm(join(lab.wal, live.steps[4].segment));
  const holed = await restore("holed", `xid:${live.steps[2].xid}`);
  expect(holed.report.discarded).toMatchObject({ commits: 2, isLowerBound: true });
  expect(holed.stdout).toContain("at least 2");
});
