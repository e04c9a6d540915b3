import { readdir, readFile, rename, rm, stat, truncate, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import fc from "fast-check";
import { describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { startFromBackup } from "../../support/failover.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const test = onAnyVersion();

/** `npm run test:campaign` raises this to 200. */
const FAULTS = Number(process.env.CAMPAIGN_FAULTS ?? 12);
const SEED = Number(process.env.CAMPAIGN_SEED ?? 2027);
const NAMED = ["backup-damaged", "no-backup", "wal-gap", "wal-corrupt", "integrity-failed"];
const DIGEST =
  "select ('x' || md5(string_agg(t, '' order by t)))::bit(48)::bigint from (select s::text from step s union all select b::text from booking b) rows(t)";

const DAMAGE = {
  delete: (path) => rm(path),
  truncate: async (path, share) => truncate(path, Math.floor((await usedBytes(path)) * share)),
  async flip(path, share, _other, bit) {
    const bytes = await readFile(path);
    bytes[Math.floor((await usedBytes(path)) * share)] ^= 1 << bit;
    await writeFile(path, bytes);
  },
  async swap(path, _share, other) {
    if (other === path) return;
    await rename(path, `${path}~`);
    await rename(other, path);
    await rename(`${path}~`, other);
  },
};

/** Most of a segment is padding, where damage would test nothing. */
async function usedBytes(path) {
  return (await readFile(path)).findLastIndex((byte) => byte !== 0) + 1;
}

async function filesIn(folder) {
  const paths = (await readdir(folder, { recursive: true })).sort().map((name) => join(folder, name));
  const stats = await Promise.all(paths.map((path) => stat(path)));
  return paths.filter((_, at) => stats[at].isFile());
}

describe.for([
  { layout: "plain", flags: [] },
  { layout: "gzip", flags: ["-Ft", "-Z1"] },
])("random faults in a $layout repository with a failover", ({ layout, flags }) => {
  const shared = sharedLab(async (lab) => {
    const first = await lab.cluster();
    await first.backup("seed", [], { settle: false });
    await first.backup("monday", flags);
    for (let n = 1; n <= 3; n++) await first.step();
    await first.stop();
    const second = await startFromBackup(lab, "seed", "second", { until: first.steps[2].after });
    await rm(join(lab.backups, "seed"), { recursive: true });
    await second.step();
    await second.step();
    const digests = [await second.sql(DIGEST)];
    const { segment } = await second.step();
    digests.push(await second.sql(DIGEST));
    await second.stop();
    const start = (await readdir(lab.wal)).findLast((name) => name.endsWith(".backup")).slice(0, 24);
    const wal = (await filesIn(lab.wal)).filter((path) => basename(path) >= start);
    if (layout === "gzip") await lab.sh("gzip", "-1", ...wal.filter((path) => basename(path).length === 24));
    const base = await filesIn(lab.backups);
    const vital = base.filter((path) => layout === "gzip" || /backup_|pg_control|PG_VERSION|pg_wal|pg_xact/.test(path));
    const archive = (await filesIn(lab.wal)).filter((path) => basename(path) >= start);
    return { digests, lastSegment: segment, pools: [base, vital, archive, archive] };
  });

  const pick = fc.record({
    kind: fc.constantFrom(...Object.keys(DAMAGE)),
    pool: fc.nat(3),
    file: fc.nat(),
    other: fc.nat(),
    share: fc.nat(9999).map((n) => n / 10_000),
    bit: fc.nat(7),
  });
  const faults = fc.sample(fc.noBias(pick), { seed: SEED + layout.length, numRuns: FAULTS / 2 });

  test.for(faults)(
    "%#: $kind ends in a named failure, or in a pass with exactly the right data",
    async ({ kind, pool, file, other, share, bit }) => {
      const { lab, pools, digests, lastSegment } = shared;
      const [path, second] = [file, other].map((n) => pools[pool][n % pools[pool].length]);
      await DAMAGE[kind](path, share, second, bit);
      const { report, exitCode, printed, check } = await lab.run({
        checks: [{ name: "digest", type: "sql", query: DIGEST, expect: { min: 0 } }],
      });
      const told = `${kind} ${path} at ${share} (${second})\n${printed}`;
      if (report.failure) expect([exitCode, NAMED.includes(report.failure.code)], told).toEqual([1, true]);
      // Losing the archive's very last file shows only in the RPO.
      else
        expect(String(check("digest").value), told).toBe(
          digests[kind === "delete" && path.includes(lastSegment) ? 0 : 1],
        );
    },
  );
});
