import { mayStartWorkers } from "../../postgres/libraries.ts";
import type { Outbound } from "../../result/report.ts";
import type { LoadedBase } from "./load.ts";

const NOT_APPLIED = "The copy runs on a configuration of our own, without it";

/** Their values are never shown: commands and connection strings hold secrets in too many forms to mask. */
const ACTING_SETTINGS: Record<string, { kind: string; stopped: string }> = {
  archive_command: { kind: "archiver", stopped: "archive_mode = off" },
  archive_library: { kind: "archiver", stopped: "archive_mode = off" },
  restore_command: { kind: "command", stopped: "Replaced by the runner's WAL feed" },
  archive_cleanup_command: { kind: "command", stopped: NOT_APPLIED },
  recovery_end_command: { kind: "command", stopped: NOT_APPLIED },
  ssl_passphrase_command: { kind: "command", stopped: NOT_APPLIED },
  primary_conninfo: { kind: "replication", stopped: NOT_APPLIED },
  primary_slot_name: { kind: "replication", stopped: NOT_APPLIED },
  synchronous_standby_names: { kind: "replication", stopped: NOT_APPLIED },
};

/** What the backup's configuration would have set going. */
export function outboundInSettings({ configuration, wasStandby, context }: LoadedBase): Outbound[] {
  const { loadedWithoutWorkers, skipped, absent } = context.profile.libraries;
  const workers = (names: string[], stopped: string): Outbound[] =>
    names.map((name) => ({ kind: "background-worker", name, stopped }));
  return [
    ...Object.entries(ACTING_SETTINGS)
      .filter(([name]) => configuration.settings.get(name))
      .map(([name, { kind, stopped }]) => ({ kind, name, stopped })),
    ...(wasStandby ? [{ kind: "replication", name: "standby.signal", stopped: "Removed from the copy" }] : []),
    ...workers(loadedWithoutWorkers, "max_worker_processes = 0"),
    ...workers([...skipped, ...absent.filter(mayStartWorkers)], "Its library is not loaded"),
  ];
}
