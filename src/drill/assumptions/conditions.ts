import { availableParallelism, totalmem } from "node:os";
import { dirname } from "node:path";
import { HUMAN_PHASES } from "../../core/phases.ts";
import { count, formatAge, formatBytes, formatDuration } from "../../core/units.ts";
import { applicable } from "../../result/assumptions.ts";
import { backupAgeOf } from "../../result/backup-age.ts";
import type { Assumption, Phase } from "../../result/report.ts";
import { isInMemory } from "../../sandbox/scratch.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { ReportFindings } from "../report/assemble.ts";

/** A weekly backup, and a day for it to finish. */
const USUAL_MS = 8 * 86_400_000;
const INTERVALS_ALLOWED = 1.5;

/** How the conditions of this run differ from those of a real recovery. */
export function aboutConditions(
  { kind, phases, source, sandbox, recovery, rto }: ReportFindings,
  drill: DrillSpec,
  { shared, whyNoRpo, scratch }: { shared?: boolean; whyNoRpo?: string; scratch?: string },
): Assumption[] {
  const rehearsal = kind !== "restore";
  const provisionMs = phases.find(({ name }) => name === "provision")?.declaredMs ?? 0;
  const declaredWait = rto.serverWaitMs
    ? `, so the RTO counts the ${formatDuration(provisionMs)} that you declared`
    : "";
  const texts = {
    stepped:
      shared &&
      (rto.measuredMs === null
        ? "One restore served this target and others, so it has no RTO of its own. The phase times include the earlier targets."
        : "One restore served this target and others. Its RTO leaves out the pauses at earlier targets, although WAL was being fetched during them, and includes the time to copy the data for the checks."),
    "rpo-unmeasured": whyNoRpo && `The RPO could not be measured: ${whyNoRpo}`,
    hardware:
      rehearsal &&
      `The times were measured on this machine (${count(availableParallelism(), "core")}, ${formatBytes(totalmem())} of memory). The server that you recover to may be faster or slower.`,
    provision:
      rehearsal &&
      !!sandbox &&
      `The provision phase is the time to start a ${sandbox.type} sandbox. Getting a new server was not tested${declaredWait}.`,
    "local-storage":
      rehearsal &&
      source?.remote === false &&
      "The repository was read from this machine's file system; remote storage may be slower or out of reach.",
    "page-cache":
      rehearsal &&
      recovery?.pageCache === "warm" &&
      "The backup was read from the page cache; from disk it would take longer.",
    credentials:
      rehearsal &&
      "Whoever does the real recovery needs the credentials and keys that this run had. Nothing shows that they have them.",
    "sandbox-fallback":
      sandbox?.image === null &&
      drill.sandbox.image &&
      `The image ${drill.sandbox.image} could not be used; this machine's PostgreSQL ran instead.`,
    binaries:
      !!sandbox &&
      `The copy ran on PostgreSQL ${sandbox.postgresVersion}; production's minor version and extensions were not compared with it.${rehearsal && !drill.production ? " Set production: in the drill file to compare them." : ""}`,
    "services-left-out":
      !rehearsal &&
      drill.leavesOutServices &&
      "No service was started, so this time leaves out the application's startup.",
    application:
      drill.services.length > 0
        ? "The services answered only the probes, not production's load, and no replica was rebuilt. Preparing their sandboxes, images and mounts is not in the RTO."
        : "No application was connected to the copy under load, and no replica was rebuilt.",
  };
  const inMemory =
    scratch !== undefined &&
    isInMemory(dirname(scratch)) &&
    (rehearsal
      ? `The copy was restored into memory (${dirname(scratch)}), so this RTO says nothing about a disk. Point sandbox.workDir or TMPDIR at one.`
      : `The data directory is in memory (${dirname(scratch)}), and will be lost when this machine restarts. Move it to a disk before you use it.`);
  return [...applicable({ "scratch-in-memory": inMemory }), ...phases.flatMap(aboutPhase), ...applicable(texts)];
}

function aboutPhase({ name, basis, durationMs }: Phase): Assumption[] {
  if (basis === "measured" || !HUMAN_PHASES.includes(name)) return [];
  const text =
    durationMs === null
      ? `Nobody timed the ${name} phase, so the RTO leaves it out.`
      : `The ${name} phase is your estimate of ${formatDuration(durationMs)}; nobody timed it.`;
  return [{ id: `phase-${name}`, text }];
}

/** While WAL is still archived, a backup job that has stopped fails no drill: recovery only gets slower. */
export function aboutBackupAge({ recovery, target }: ReportFindings, { tabletop }: DrillSpec, now: Date): Assumption[] {
  const ageMs = backupAgeOf(recovery, now)?.ms ?? 0;
  const limitMs = tabletop.backupEvery === undefined ? USUAL_MS : tabletop.backupEvery * INTERVALS_ALLOWED;
  return applicable({
    "backup-old":
      target.requested === "latest" && ageMs > limitMs && `The backup ${recovery?.backup} is ${formatAge(ageMs)} old.`,
  });
}
