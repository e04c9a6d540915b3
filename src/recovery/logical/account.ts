import { isCold } from "../../backup/cold.ts";
import type { DumpListing } from "../../backup/dump/dump.ts";
import { asText } from "../../backup/dump/identifiers.ts";
import { formatTime } from "../../core/time.ts";
import { count, nameSome } from "../../core/units.ts";
import { applicable, type Candidates } from "../../result/assumptions.ts";
import type { RecoveryAccount } from "../recovery.ts";
import { workersOf } from "../server/outbound.ts";
import type { LoadedDump } from "./load.ts";
import { databaseOf } from "./own-dumps.ts";
import type { DumpPlan } from "./plan.ts";
import { assumedOfRowSecurity } from "./row-security/verdict.ts";

const DATED_BY = {
  itself: "in the source's timezone, or else this machine's, since a dump records none",
  "a copy":
    "that of an earlier file with the same content. If it is a new dump of an idle database, pg_dump --verbose would record its start",
  "its name": "the latest that the date in its name allows",
  "its file": "its file's time. It began earlier, and a copy may be far older; pg_dump --verbose records the start",
};

export function describeLoad(
  { dump, resolved }: DumpPlan,
  loaded: LoadedDump | undefined,
  { all, own }: { all: DumpListing; own: DumpListing },
): RecoveryAccount {
  const labels = (some: readonly { label: string }[]): string =>
    nameSome(
      some.map(({ label }) => label),
      10,
    );
  const others = all.dumps.filter((each) =>
    each.database ? each.database !== dump.database : !own.dumps.includes(each),
  );
  const damaged = all.damaged.filter((each) => !isCold(each));
  return {
    resolved,
    facts: {
      backup: dump.label,
      backupEndedAt: null,
      dumpTakenAt: formatTime(dump.takenAt),
      postgresMajor: dump.postgresMajor,
      timeline: null,
      lsn: null,
      lastCommitAt: null,
      walBytes: null,
      firstSegment: null,
      lastSegment: null,
      procedure: "tuned",
      pageCache: null,
      directory: null,
      baseBytes: loaded ? dump.storedBytes : null,
      restoredBytes: loaded?.restoredBytes ?? null,
    },
    assumptions: applicable({
      ...(loaded && aboutLoad(loaded, dump)),
      "dump-time": `The dump is taken to be of ${formatTime(dump.takenAt)}: ${DATED_BY[dump.datedBy]}. Nothing later can be recovered from it.`,
      "other-databases":
        others.length > 0 &&
        `By their headers or their names these are of other databases, and were not restored: ${labels(others)}. Give each database a drill.`,
      "other-backups":
        own.dumps.length > 1 && `Only ${dump.label} was restored, of ${count(own.dumps.length, "dump")}.`,
      "damaged-backups": damaged.length > 0 && `Not used, because damaged: ${labels(damaged)}.`,
    }),
    outbound: loaded ? workersOf(loaded.profile.libraries) : [],
    extent: {
      worst: {
        baseScale: Math.max(1, ...own.dumps.map(({ storedBytes }) => storedBytes / dump.storedBytes)),
        walBytes: 0,
      },
      writtenInMs: null,
    },
    evidence: { isDump: true },
    undumped(databases) {
      // What a pg_dumpall holds is known only by loading it.
      if (dump.format !== "pg_dumpall" && all.dumps.some(({ format }) => format === "pg_dumpall")) return [];
      const single = all.dumps.filter(({ format }) => format !== "pg_dumpall");
      const dumped = new Set(single.map((each) => databaseOf(each, databases)));
      if (dump.format === "pg_dumpall") dumped.add("postgres");
      return databases.filter((name) => !dumped.has(name));
    },
  };
}

function aboutLoad(
  { survey, attempt, attempts, rowSecurity, server }: LoadedDump,
  { format, schemaLabel }: DumpPlan["dump"],
): Candidates {
  const supplied = {
    roles: survey
      .lacks("ROLE")
      .filter((name) => name !== "postgres")
      .map(asText),
    tablespaces: survey.lacks("TABLESPACE").map(asText),
  };
  const locales = [...attempt.locales.substituted].map(([name, ours]) => `${ours} for ${asText(name)}`);
  const elevated = [...attempt.adaptations.elevated].map(asText);
  const { serverMajor } = survey;
  return {
    "roles-created":
      supplied.roles.length > 0 &&
      `The dump does not create the roles that it uses, so these were made empty: ${nameSome(supplied.roles, 50)}. Keep pg_dumpall --globals-only too.`,
    tablespaces:
      supplied.tablespaces.length > 0 &&
      `These tablespaces were made in the copy: ${nameSome(supplied.tablespaces, 20)}.`,
    "database-created":
      attempt.database !== null &&
      `The dump does not create its database, so that was given the locale ${attempt.database.locale.name} and none of production's settings.`,
    "locale-substituted":
      locales.length > 0 &&
      `The dump names locales that Linux does not have. The copy uses ${nameSome(locales, 10)}, so text may sort otherwise.`,
    "owners-elevated":
      elevated.length > 0 &&
      `Only a superuser can be given an event trigger or a foreign-data wrapper, so these roles were superusers for those statements: ${nameSome(elevated, 20)}.`,
    "line-ends":
      survey.hasCarriageReturns && "The script's lines end in CR LF, as on Windows, and were loaded with LF.",
    "load-repeated":
      attempts > 1 &&
      `The load was begun ${attempts} times, to find the roles or the locale that it needs. Its time includes them all.`,
    "two-scripts":
      schemaLabel &&
      `The tables are those of ${schemaLabel}, and the rows were loaded before its keys and triggers. The two are not of one snapshot, and neither fills a materialized view.`,
    ...assumedOfRowSecurity(rowSecurity),
    "newer-server":
      serverMajor !== null &&
      server.major > serverMajor &&
      `The dump is from PostgreSQL ${serverMajor}, and was loaded into ${server.major}.`,
    procedure: `The dump was loaded ${/^p/.test(format) ? "" : "on all cores and "}with no WAL and no ANALYZE; on stock settings it takes longer.`,
    "dump-contents":
      "Nothing shows what the dump was told to leave out, and altered bytes show only where it is compressed.",
  };
}
