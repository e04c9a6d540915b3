import { script } from "../sandbox/capture.ts";
import type { Jail } from "../sandbox/sandbox.ts";

/** Known to start no background worker. */
const QUIET = new Set([
  "pg_stat_statements",
  "auto_explain",
  "pgaudit",
  "passwordcheck",
  "pg_hint_plan",
  "pg_stat_kcache",
  "plpgsql",
  "postgis-3",
  "vector",
]);
/** Known to be preloaded only for their workers; queries work without them. */
const ONLY_WORKERS = new Set([
  "pg_cron",
  "pg_net",
  "pg_partman_bgw",
  "pg_prewarm",
  "pg_squeeze",
  "pglogical",
  "repmgr",
  "pg_failover_slots",
  "pg_wait_sampling",
  "bg_mon",
  "powa",
]);

/** The backup's shared_preload_libraries, by what becomes of each. */
export interface Libraries {
  workerFree: string[];
  /** Queries may need them, and they may register workers: they are loaded, with no slot for a worker to start in. */
  loadedWithoutWorkers: string[];
  skipped: string[];
  /** Not in the sandbox. */
  absent: string[];
}

const FIND = `
home=$(dirname "$(readlink -f "$(command -v postgres)")")/..
for name; do
  for folder in lib lib/postgresql lib64/pgsql; do
    if [ -f "$home/$folder/$name.so" ]; then echo "$name"; fi
  done
done`;

export async function sortLibraries(jail: Jail, setting: string): Promise<Libraries> {
  const names = setting
    .split(",")
    .map((entry) => entry.trim().replace(/^"|"$/g, "").replace(/^.*\//, "").replace(/\.so$/, ""))
    .filter(Boolean);
  const found = names.length > 0 ? (await script(jail, FIND, ...names)).split("\n") : [];
  const libraries: Libraries = { workerFree: [], loadedWithoutWorkers: [], skipped: [], absent: [] };
  for (const name of names) {
    const fate = !found.includes(name)
      ? "absent"
      : ONLY_WORKERS.has(name)
        ? "skipped"
        : QUIET.has(name)
          ? "workerFree"
          : "loadedWithoutWorkers";
    libraries[fate].push(name);
  }
  return libraries;
}

export function mayStartWorkers(name: string): boolean {
  return !QUIET.has(name);
}
