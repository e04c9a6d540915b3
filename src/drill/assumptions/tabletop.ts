import { PHASES } from "../../core/phases.ts";
import { count, formatBytes, formatDuration } from "../../core/units.ts";
import { applicable } from "../../result/assumptions.ts";
import type { Assumption, Report } from "../../result/report.ts";
import type { Drill } from "../file/schema.ts";
import type { Beliefs } from "./beliefs.ts";

/** Everything the exercise takes on trust. `compare` judges each by its id against a real run. */
export function tabletopAssumptions(drill: Drill, beliefs: Beliefs, rto: Report["rto"]): Assumption[] {
  const { checks, objectives, tabletop } = drill;
  return applicable({
    ...reading(drill, beliefs, rto),
    ...Object.fromEntries(
      PHASES.map((name) => {
        const ms = tabletop.phases[name];
        return [`phase-${name}`, ms !== undefined && `The ${name} phase takes no more than ${formatDuration(ms)}.`];
      }),
    ),
    unestimated:
      rto.excludes.length > 0 &&
      `Nobody estimated these phases, so the RTO leaves them out: ${rto.excludes.join(", ")}.`,
    "data-loss": dataLoss(drill, beliefs),
    "repository-readable": "The repository can be reached and read, with the credentials and keys at hand.",
    "backup-restorable": "A backup exists, is intact, and PostgreSQL starts from it.",
    "wal-complete": beliefs.hasWal && "The WAL archive is unbroken from that backup to the target.",
    window:
      objectives.window !== undefined && `Any point in the last ${formatDuration(objectives.window)} can be recovered.`,
    "data-valid":
      checks.length > 0
        ? `The restored data passes the drill's ${count(checks.length, "check")}.`
        : "The restored data is right, though the drill has no check that would tell.",
    "people-ready": `The people needed can be reached, have access, and ${drill.runbook ? "follow the runbook" : "know what to do without a runbook"}.`,
  });
}

function reading(drill: Drill, { size, sizeOf, throughput }: Beliefs, rto: Report["rto"]): Record<string, string> {
  if (size === null) {
    const why = sizeOf ? `the repository records no size for ${sizeOf}` : "no size is known";
    return {
      "read-time-unknown": `The backup can be read in the time allowed. That was not checked, because ${why}. Give tabletop.size and tabletop.throughput.`,
    };
  }
  const sized = `A restore reads no more than ${formatBytes(size)}${sizeOf ? `, the size of backup ${sizeOf}` : ""}.`;
  if (throughput === null || rto.lowerBoundMs === null) {
    return {
      size: sized,
      "read-time-unknown": "The backup can be read in the time allowed. To check that, give tabletop.throughput.",
    };
  }
  const limitMs = drill.objectives.rto;
  const needed =
    limitMs && rto.lowerBoundMs > limitMs
      ? ` To read it within ${formatDuration(limitMs)} would take ${formatBytes((size * 1000) / limitMs)}/s.`
      : "";
  return {
    size: sized,
    throughput: `The repository delivers ${formatBytes(throughput)}/s, so reading alone takes ${formatDuration(rto.lowerBoundMs)}.${needed}`,
  };
}

function dataLoss({ objectives }: Drill, { hasWal, walEvery, backupEvery }: Beliefs): string {
  if (hasWal) {
    return walEvery === null
      ? "Commits reach the WAL archive soon enough. To check that, give tabletop.walEvery."
      : `Every commit reaches the WAL archive within ${formatDuration(walEvery)}.`;
  }
  const noWal = "There is no WAL archive, so everything since the last backup is lost";
  if (backupEvery !== null) return `${noWal}: up to ${formatDuration(backupEvery)}, if no backup is ever missed.`;
  const needed = objectives.rpo ? ` The objective needs a backup every ${formatDuration(objectives.rpo)}.` : "";
  return `${noWal}. To see how much that is, give tabletop.backupEvery.${needed}`;
}
