import { join } from "node:path";
import { afterAll, beforeAll, describe } from "vitest";
import { Lab } from "../../support/lab.ts";
import { sourceContract, without } from "../contract.ts";

let lab: Lab;
const steps = {};

beforeAll(async () => {
  lab = await Lab.create();
  const live = await lab.cluster({ conf: "log_timezone = 'Asia/Kolkata'" });
  for (const [name, flags] of Object.entries({ plain: [], tar: ["-Ft", "-Z1"] })) {
    const before = await live.step();
    await live.backup(name, flags);
    steps[name] = { before, after: await live.step() };
  }
  await live.stop();
});
afterAll(() => lab.close());

describe.each(["plain", "tar"])("a %s backup", (name) => {
  sourceContract(() => ({
    lab,
    ...steps[name],
    source: { type: "basebackup", backups: `repo/backups/${name}`, wal: "repo/wal" },
    absent: { type: "basebackup", backups: "repo/unmounted", wal: "repo/wal" },
    withoutWal: (segment, work) => without(lab, join(lab.wal, segment), work),
  }));
});
