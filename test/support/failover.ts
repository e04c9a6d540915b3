import { appendFile } from "node:fs/promises";
import { Cluster } from "./cluster.ts";
import { waitFor } from "./programs.ts";

/** Starts a copy of a plain backup by the manual: as a standby, or recovering to a time and promoting there. */
export async function startFromBackup(lab, backup, name, { until = undefined, conf = "" } = {}) {
  const dataDir = lab.path(name);
  await lab.sh("cp", "-a", `${lab.backups}/${backup}`, dataDir);
  const target = until
    ? `recovery_target_time = '${until}'\nrecovery_target_action = promote\nrecovery_target_timeline = current`
    : "";
  await appendFile(`${dataDir}/postgresql.auto.conf`, `restore_command = 'cp ${lab.wal}/%f %p'\n${target}\n${conf}\n`);
  await lab.sh("touch", `${dataDir}/${until ? "recovery" : "standby"}.signal`);
  const cluster = await new Cluster(lab, dataDir).start();
  if (until) await waitFor(async () => (await cluster.sql("select pg_is_in_recovery()")) === "f", "promotion");
  return cluster;
}
