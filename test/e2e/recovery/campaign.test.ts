import { existsSync } from "node:fs";
import { readdir, readFile, rename, rm, stat, truncate, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { startFromBackup } from "../../support/failover.ts";
import { sharedLab } from "../../support/shared-lab.ts";

const test = onAnyVersion();

/** `npm run test:campaign` raises this to 200. */
const FAULTS = Number(process.env.CAMPAIGN_FAULTS ?? 12);
const SEED = Number(process.env.CAMPAIGN_SEED ?? 2027);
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

/** What a reader gets from a file: a gzip header has bytes that mean nothing. */
async function contentOf(path) {
  if (!existsSync(path)) return "absent";
  const bytes = await readFile(path);
  try {
    return (path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString("latin1");
  } catch (error) {
    return error.message;
  }
}

/** The only `code` that a changed file may cause, and whether it is `certain` to. */
function effectOnBackup(path, kind) {
  // The archive has the backup's WAL too, and a backup without a manifest is restored unverified.
  if (kind === "delete" && /pg_wal|backup_manifest/.test(path)) return {};
  if (/pg_wal\/|postgresql.auto.conf/.test(path)) return {};
  return { code: "backup-damaged", certain: !path.includes("pg_wal.tar") };
}

function effectOnWal(path, kind, { inBackup, fork, last }) {
  const name = basename(path, ".gz");
  if (name.endsWith(".backup")) return {};
  const abandoned = name.startsWith("00000001") && name.slice(8) >= fork.slice(8);
  const needed = !abandoned && name !== inBackup;
  // Losing the archive's very last file shows only in the RPO.
  if (kind === "delete") return needed && name !== last ? { code: "wal-gap", certain: true } : {};
  // No checksum covers the padding between records, or the comment in a history file.
  const mayMiss = name.endsWith(".history") ? kind !== "swap" : kind === "flip" && !path.endsWith(".gz");
  return { code: "wal-corrupt", certain: needed && !mayMiss };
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
    const fork = archive.map((path) => basename(path)).find((name) => /^00000002\w{16}/.test(name));
    const segments = { inBackup: start, fork: fork.slice(0, 24), last: segment };
    return { digests, segments, pools: [base, vital, archive, archive] };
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
    "%#: $kind ends in that fault's own code, or in a pass with exactly the right data",
    async ({ kind, pool, file, other, share, bit }) => {
      const { lab, pools, digests, segments } = shared;
      const [path, second] = [file, other].map((n) => pools[pool][n % pools[pool].length]);
      const touched = kind === "swap" ? [path, second] : [path];
      const before = await Promise.all(touched.map(contentOf));
      await DAMAGE[kind](path, share, second, bit);
      const after = await Promise.all(touched.map(contentOf));
      const effects = touched
        .filter((_, at) => before[at] !== after[at])
        .map((changed) => (changed.startsWith(lab.wal) ? effectOnWal : effectOnBackup)(changed, kind, segments));
      const allowed = effects.flatMap(({ code }) => code ?? []);
      if (!effects.some(({ certain }) => certain)) allowed.push("passed");

      const { report, exitCode, printed, check } = await lab.run({
        checks: [{ name: "digest", type: "sql", query: DIGEST, expect: { min: 0 } }],
      });
      const told = `${kind} ${path} at ${share} (${second})\n${printed}`;
      expect(allowed, told).toContain(report.failure?.code ?? report.verdict);
      expect(exitCode, told).toBe(report.failure ? 1 : 0);
      const lostTheEnd = kind === "delete" && path.includes(segments.last);
      if (!report.failure) expect(String(check("digest").value), told).toBe(digests[lostTheEnd ? 0 : 1]);
    },
  );
});
