import type { FailureCode } from "../../core/errors.ts";
import { count, nameSome } from "../../core/units.ts";
import type { PassEvidence } from "../../result/pass-evidence.ts";
import type { Failure } from "../../result/report.ts";

export type Claim = Exclude<keyof PassEvidence, "isDump" | "asksProduction">;

interface ClaimRule<Evidence> {
  /** The failure when there is no evidence at all. */
  unproven: Failure;
  /** The failure that the evidence shows, or null if it bears the claim out. */
  refute(evidence: Evidence): Failure | null;
}

const REPORT_IT = "This is a fault in pgrehearse and says nothing about the backup. Report it with the run's log.";

function failure(code: FailureCode, message: string, hint: string = REPORT_IT): Failure {
  return { code, message, hint };
}

function nothingShows(what: string, code: FailureCode = "internal"): Failure {
  return failure(code, `Nothing shows that ${what}.`);
}

/** One row for each thing that a pass proves. */
export const CLAIMS: { [C in Claim]: ClaimRule<PassEvidence[C]> } = {
  isolation: {
    unproven: nothingShows("the sandbox was isolated", "isolation-unproven"),
    refute: ({ uid }) => (uid > 0 ? null : failure("isolation-unproven", "The sandbox ran as root.")),
  },
  production: {
    unproven: nothingShows("the repository is production's"),
    refute: ({ fault }) => fault && failure(fault.code as FailureCode, fault.message, fault.hint),
  },
  backup: {
    unproven: nothingShows("the backup was restored whole"),
    refute({ chosen, restored, files }) {
      if (files && (files.matched !== files.listed || files.listed === 0))
        return failure(
          "internal",
          `The manifest lists ${count(files.listed, "file")}, but ${files.matched} were verified.`,
        );
      if (chosen === restored) return null;
      return failure(
        "source-unavailable",
        `The backup that was listed starts at ${chosen}, but the one restored at ${restored}.`,
        "If it was replaced during the run, run the command again.",
      );
    },
  },
  position: {
    unproven: nothingShows("the recovery reached its target"),
    refute: ({ expected, reached }) =>
      expected === reached
        ? null
        : failure(
            "replay-failed",
            `Replay ended at ${reached}, not at ${expected}.`,
            "See postgres.log beside the report.",
          ),
  },
  archive: {
    unproven: nothingShows("the WAL archive is alive"),
    refute: (archive) =>
      archive === "none" || archive.reaches >= archive.needs
        ? null
        : failure(
            "wal-gap",
            `The WAL archive ${archive.reaches < 0 ? "holds no WAL of this cluster" : "ends before the newest backup"}: it lacks ${archive.file}, which was complete when ${archive.backup} began.`,
            "Archiving has stopped, or goes somewhere else. Check pg_stat_archiver in production, and the drill's source. Nothing since that backup can be recovered.",
          ),
  },
  unexplained: {
    unproven: nothingShows("the repository holds nothing newer"),
    refute: (unexplained) =>
      unexplained.length === 0
        ? null
        : failure(
            "archive-unusable",
            `The archive goes on beyond the point reached, with ${unexplained.map(({ files, why }) => `${why}: ${nameSome(files, 5)}`).join("; and with ")}.`,
            "If production was upgraded or made anew, take a base backup of it, and give it an archive of its own. Otherwise store those files in a form that can be read, or remove them.",
          ),
  },
  timeline: {
    unproven: nothingShows("the timeline that was followed is production's"),
    refute: (timeline) =>
      timeline === "paused" || timeline.followed === timeline.planned
        ? null
        : failure("internal", `PostgreSQL followed timeline ${timeline.followed}, and not ${timeline.planned}.`),
  },
  examination: {
    unproven: nothingShows("the data was examined"),
    refute: (examination) =>
      examination.failure ?? unisolated(examination) ?? unserved(examination) ?? unexamined(examination),
  },
  objectives: {
    unproven: nothingShows("the objectives were judged", "objective-unjudged"),
    refute({ rto, rpo, whyNoRpo = "it was not measured", failedSteps = [] }) {
      if (failedSteps.length > 0)
        return failure(
          "step-failed",
          `${count(failedSteps.length, "step")} of the game day failed, so there is no recovery time: ${nameSome(failedSteps, 5)}.`,
          "This says nothing bad about the backup. Give this report to pgrehearse postmortem, which lists what to fix, and then rehearse again.",
        );
      const hint = "Run it again. This does not prove that the backup is bad, nor that the objective is met.";
      if (rpo?.status === "untested")
        return failure("objective-unjudged", `The RPO cannot be judged: ${whyNoRpo}`, hint);
      return rto?.status === "untested" ? failure("objective-unjudged", "The RTO was not measured.", hint) : null;
    },
  },
};

function unisolated({ checks, commandSandboxes }: PassEvidence["examination"]): Failure | null {
  const commands = checks.filter(({ type, status }) => type === "command" && status === "passed");
  const open = commands.find(({ name }) => !commandSandboxes.get(name)?.uid);
  return open ? nothingShows(`the sandbox of the check "${open.name}" was isolated`, "isolation-unproven") : null;
}

function unserved({ services = [] }: PassEvidence["examination"]): Failure | null {
  const open = services.find(({ isolation }) => !isolation);
  if (open) return nothingShows(`the service "${open.name}" was isolated`, "isolation-unproven");
  const down = services.find(({ status }) => status !== "ready" && status !== "running");
  return down ? nothingShows(`the service "${down.name}" came up`) : null;
}

function unexamined({ declared, checks, databases }: PassEvidence["examination"]): Failure | null {
  // A first run has nothing to drift from.
  const answered = new Set(
    checks.filter(({ status, type }) => status !== "skipped" || type === "drift").map(({ name }) => name),
  );
  const unmet = checks.filter(({ status, severity }) => severity === "error" && !/^(passed|skipped)$/.test(status));
  const open = [...declared.filter((name) => !answered.has(name)), ...unmet.map(({ name }) => name)];
  if (open.length > 0) return nothingShows(`the check "${open[0]}" passed`);
  if (databases === "off") return null;
  const examined = new Set(databases.examined);
  const left = databases.listed.filter((name) => !examined.has(name));
  if (databases.listed.length === 0) return nothingShows("any database was examined");
  return left.length > 0 ? nothingShows(`every database was examined: not ${nameSome(left, 5)}`) : null;
}
