import { chown, mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { Lab } from "../../test/support/lab-folder.ts";
import { OWNER } from "../../test/support/programs.ts";
import * as contend from "./contenders.ts";
import { SHAPES } from "./shapes.ts";

/** A day's work, as a share of the shape's own. Half comes before the night's backup, and half after it. */
const DAY = 0.1;

/**
 * A backup for each of so many nights, and the ledger as last night's drill left it. It is built anew each time, since
 * the window moves with the clock.
 */
export async function steadyNight(home, days, scale) {
  const lab = new Lab(join(home, `nights-${days}`));
  console.error(`Building ${days} nights in ${lab.root}`);
  await rm(lab.root, { recursive: true, force: true });
  await mkdir(lab.root, { recursive: true });
  await chown(lab.root, OWNER.uid, OWNER.gid);
  await lab.sh("mkdir", "-p", lab.backups, lab.wal, lab.scratch);
  const { base, activity, query } = SHAPES.nights;
  const [state, lastNight] = [lab.path("state"), lab.path("last-night")];
  const live = await lab.cluster({ initdb: ["-k"], archive: `zstd -q %p -o ${lab.wal}/%f.zst` });
  const drill = async (keys) =>
    contend.pgrehearse({ lab, query, answer: await live.sql(query) }, contend.TAR_SOURCE, keys);
  const objectives = { window: `${days}d` };
  try {
    await live.restartWithClock(`-${days + 1}d`);
    await base(live, scale);
    for (let ago = days; ago >= 0; ago--) {
      await live.restartWithClock(ago > 0 ? `-${ago}d` : "");
      await activity(live, scale, DAY / 2);
      await live.backup(`night-${days - ago}`, ["-Ft", "--compress=zstd", "-X", "none"]);
      await activity(live, scale, DAY / 2);
      await live.archive();
      if (ago !== 1) continue;
      const { argv, env } = await drill({ objectives });
      await execa(argv[0], argv.slice(1), { env });
      await execa("cp", ["-a", state, lastNight]);
    }
    const before = { argv: ["sh", "-c", 'rm -r "$0" && cp -a "$1" "$0"', state, lastNight] };
    return { lab, plain: await drill({}), night: { ...(await drill({ objectives })), before } };
  } finally {
    await live.stop();
    await rm(live.dataDir, { recursive: true });
  }
}

/** The backups that the newest run restored for its window alone. */
export async function restoredForWindow({ lab }) {
  const history = lab.path("state/pgrehearse/history/bench");
  const newest = (await readdir(history)).sort().at(-1);
  return JSON.parse(await readFile(join(history, newest, "report.json"), "utf8")).window.restored;
}
