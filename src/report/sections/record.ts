import { count, formatAge, formatBytes } from "../../core/units.ts";
import { backupAgeOf } from "../../result/backup-age.ts";
import type { Report, SourceTool } from "../../result/report.ts";
import { code, type Fact, facts, knownFacts, type Section } from "../document.ts";
import { formatInstant, joined } from "../words.ts";

export function recoverySection({ recovery, target }: Report): Section {
  const resolved = target.resolved !== target.requested && target.resolved;
  const blocks = facts([
    [
      "Target",
      joined([target.requested, resolved && `resolved to ${resolved}`, target.seed !== null && `seed ${target.seed}`]),
    ],
    ["Replayed to", recovery?.lsn && `${recovery.lsn} on timeline ${recovery.timeline}`],
    ["Last commit", recovery?.lastCommitAt && formatInstant(recovery.lastCommitAt, true)],
    ["Data directory", code(recovery?.directory)],
  ]);
  return { title: "Recovery point", blocks };
}

/** Who ran what, where and on which inputs. */
export function recordSection(report: Report): Section {
  const { runner, source, sandbox, recovery } = report;
  const bytes = (n: number | null | undefined, what: string): string =>
    typeof n === "number" ? `${formatBytes(n)} ${what}` : "";
  const tools = (wanted: SourceTool["role"]): string =>
    joined((source?.tools ?? []).map(({ name, version, role }) => role === wanted && `${name} ${version}`));
  const isolation = sandbox?.isolation;
  const verified = recovery?.verified;
  const blocks = facts([
    ["Run", code(report.runId)],
    ["Started", formatInstant(report.startedAt)],
    ["Run by", `${runner.user} on ${runner.host}`],
    ["Machine", `${runner.platform}, ${count(runner.cores, "core")}, ${formatBytes(runner.memoryBytes)} of memory`],
    ["Tool", `pgrehearse ${runner.version} on Node.js ${runner.node}`],
    ["Backup taken by", tools("wrote")],
    ["Read with", tools("ran")],
    [
      "Reads",
      source &&
        joined([
          source.remote !== null && (source.remote ? "remote" : "local"),
          recovery?.pageCache && `${recovery.pageCache} page cache`,
          source.retries > 0 && count(source.retries, "retry", "retries"),
          source.hedges > 0 && `${count(source.hedges, "slow request")} sent twice`,
        ]),
    ],
    ["Base backup", joined([bytes(recovery?.baseBytes, "read"), bytes(recovery?.restoredBytes, "restored")])],
    [
      "Verified",
      verified &&
        `${verified.files === null ? "Its files" : count(verified.files, "file")}, against ${verified.against}`,
    ],
    [
      "WAL",
      joined([bytes(recovery?.walBytes, "replayed"), joined([recovery?.firstSegment, recovery?.lastSegment], " to ")]),
    ],
    ["Procedure", recovery?.procedure],
    ["Sandbox", sandbox && joined([sandbox.type, sandbox.image, `PostgreSQL ${sandbox.postgresVersion}`])],
    ["Image", code(sandbox?.imageId)],
    [
      "Isolation",
      isolation &&
        `network interfaces: ${joined(isolation.interfaces) || "none"}; uid ${isolation.uid}; probe of ${isolation.hostConnection}${isolation.denied ? `; refused: ${joined(isolation.denied)}` : ""}`,
    ],
  ]);
  return { title: "Record of the run", blocks, inTerminal: [] };
}

/** For a reader who has never seen the tool. */
export function termsSection({ kind, services, window }: Report): Section {
  const onPaper = kind === "tabletop";
  const blocks = facts([
    [
      "Basis",
      "Measured: timed in this run. Declared: a person's estimate. Untested: neither, and left out of the total.",
    ],
    [
      "RTO",
      onPaper
        ? "The sum of your estimates. The fetch phase counts for at least the size divided by the throughput."
        : `Wall-clock time from listing the backups until the copy is checked and on disk, plus ${services ? "the startup of the services until the last probe passed, and " : ""}the time that people take to detect, decide and cut over.`,
    ],
    [
      "RPO",
      onPaper
        ? "The longest that a commit can be missing from the repository."
        : "The age of the newest archived record when the run started: what you could have lost if the primary had failed at that moment. It is zero if production was asked, and had committed nothing since.",
    ],
    [
      "Recovery window",
      window &&
        "Proved: a backup was restored and replayed through that time, in this run or from the same objects in an earlier one. Unproved: not yet, or in doubt. Lost: it cannot be recovered. No primary: no server is known to have been running. Idle: after the archive's last record, which is the RPO's matter.",
    ],
    [
      "Evidence",
      "This page is drawn from report.json. Run pgrehearse verify on their folder to check that nothing was altered.",
    ],
  ]);
  return { title: "How to read this report", blocks, isFolded: true, inTerminal: [] };
}

/** Which cluster a report is about, how large it is, and where its backup came from. */
export function subjectOf(report: Report): Fact[] {
  const { recovery, source, production } = report;
  const { postgresMajor, systemId } = recovery ?? {};
  return knownFacts([
    [
      "Cluster",
      joined([!!postgresMajor && `PostgreSQL ${postgresMajor}`, systemId && `system identifier ${systemId}`]),
    ],
    [
      "Production",
      production &&
        joined([
          `PostgreSQL ${production.version}`,
          production.systemId !== systemId && `system identifier ${production.systemId}`,
          `at ${production.lsn} on timeline ${production.timeline}`,
          production.sizeBytes !== null && formatBytes(production.sizeBytes),
        ]),
    ],
    ["Size", sizeOf(report)],
    ["Repository", source && `${source.location} (${source.type})`],
    ["Backup", recovery && joined([recovery.backup, ageOf(report)])],
  ]);
}

/** Other commands restore only the tables that they need, so their bytes are not the cluster's. */
function sizeOf({ kind, recovery }: Report): string | null {
  if (!recovery || (kind !== "drill" && kind !== "restore")) return null;
  const { restoredBytes, baseBytes } = recovery;
  return joined([
    restoredBytes !== null && `${formatBytes(restoredBytes)} restored`,
    baseBytes !== null && `${formatBytes(baseBytes)} in the repository`,
  ]);
}

function ageOf({ recovery, startedAt }: Report): string {
  const age = backupAgeOf(recovery, new Date(startedAt));
  if (!age) return "age unknown";
  return joined([age.ms >= 0 && `${formatAge(age.ms)} old`, `${age.event} ${formatInstant(age.at)}`]);
}
