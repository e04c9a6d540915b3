import which from "which";
import { asDrillError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { withScope } from "../../core/scope.ts";
import { redact } from "../../core/secrets.ts";
import { formatBytes } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { addressOf } from "../../drill/production/consult.ts";
import { archiverTrouble } from "../../production/archive-end.ts";
import { askProduction } from "../../production/ask.ts";
import { spareBytes } from "../../recovery/watchdog.ts";
import { joined } from "../../report/words.ts";
import { findBinDir, MAJORS } from "../../sandbox/binaries.ts";
import { connectEngine } from "../../sandbox/engine.ts";
import { proveIsolation } from "../../sandbox/isolation.ts";
import { openSandbox, sandboxOfEnvironment } from "../../sandbox/open.ts";
import { defaultScratch } from "../../sandbox/scratch.ts";
import { createWorkspace } from "../../sandbox/workspace.ts";

export interface Capability {
  subject: string;
  ok: boolean;
  detail: string;
  fix: string | null;
}

export interface Diagnosis {
  canDrill: boolean;
  findings: Capability[];
}

const PROGRAMS: [program: string, aptPackage: string, neededFor: string][] = [
  ["zstd", "zstd", "zstd backups and WAL"],
  ["lz4", "lz4", "lz4 backups and WAL"],
  ["xz", "xz-utils", "xz backups and WAL"],
  ["bzip2", "bzip2", "bzip2 backups and WAL"],
  ["pgbackrest", "pgbackrest", "pgBackRest repositories"],
  ["eatmydata", "eatmydata", "quicker pgBackRest restores of many small files"],
];

/** Tries each thing rather than guessing from what is installed. */
export async function diagnoseMachine(): Promise<Diagnosis> {
  const binDirs = await Promise.all(MAJORS.map(findBinDir));
  const absent = MAJORS.filter((_, at) => !binDirs[at]);
  const type = sandboxOfEnvironment() === "landlock" ? "landlock" : "namespace";
  const title = type === "landlock" ? "Landlock sandbox" : "Namespace sandbox";
  const [scratch, engine, ...namespaces] = await Promise.all([
    attempt("Scratch space", tryScratch),
    attempt("Container sandbox", tryEngine),
    ...MAJORS.filter((_, at) => binDirs[at]).map((major) =>
      attempt(`${title}, PostgreSQL ${major}`, () => trySandbox(type, major)),
    ),
  ]);
  const missing: Capability = {
    subject: `${title}, PostgreSQL ${absent.join(", ")}`,
    ok: false,
    detail: "Not installed.",
    fix: "Install postgresql-MAJOR and bubblewrap for the version that you back up, or use the container sandbox.",
  };
  const programs = await Promise.all(
    PROGRAMS.map(async ([program, aptPackage, neededFor]): Promise<Capability> => {
      const ok = (await which(program, { nothrow: true })) !== null;
      return {
        subject: program,
        ok,
        detail: `${ok ? "For" : "Not installed; needed only for"} ${neededFor}.`,
        fix: ok ? null : `apt-get install ${aptPackage}`,
      };
    }),
  );
  return {
    canDrill: scratch.ok && [engine, ...namespaces].some(({ ok }) => ok),
    findings: [...namespaces, ...(absent.length > 0 ? [missing] : []), engine, scratch, ...programs],
  };
}

/** Puts a drill's own questions to each production that these drills name. */
export function diagnoseProductions(drills: readonly Drill[], signal: AbortSignal): Promise<Capability[]> {
  const asking = drills.filter(({ production }) => production !== undefined);
  return inParallel(asking, 8, signal, (drill) =>
    attempt(`Production of ${drill.name}`, () => tryProduction(drill, signal)),
  );
}

async function tryProduction(drill: Drill, signal: AbortSignal): Promise<string> {
  const production = await askProduction(addressOf(drill), signal);
  const { address, version, timeline, systemId, archiver, unanswered } = production;
  return joined(
    [
      `${address} answers as a primary: PostgreSQL ${version}, system identifier ${systemId}, timeline ${timeline}.`,
      !archiver.isOn && !archiver.isStreamed && "Its WAL is neither archived nor streamed.",
      archiverTrouble(production),
      unanswered.length > 0 && `It did not tell ${unanswered.join("; nor ")}.`,
    ],
    " ",
  );
}

async function attempt(subject: string, probe: () => Promise<string>): Promise<Capability> {
  try {
    return { subject, ok: true, detail: await probe(), fix: null };
  } catch (error) {
    const { message, hint } = asDrillError(error);
    return { subject, ok: false, detail: redact(message), fix: redact(hint) };
  }
}

function tryScratch(): Promise<string> {
  return withScope(async (scope) => {
    const spare = await spareBytes((await createWorkspace(scope)).root);
    return `${defaultScratch()} has room for a backup of ${formatBytes(Math.max(0, spare))}.`;
  });
}

async function tryEngine(): Promise<string> {
  const { info, container } = await connectEngine();
  const images = (await container.dockerode.listImages())
    .flatMap(({ RepoTags }) => RepoTags ?? [])
    .filter((tag) => /postg/.test(tag));
  return `Engine ${info.containerRuntime.serverVersion} answers. ${images.length > 0 ? `Images: ${images.join(", ")}.` : "The first drill will pull its image."}`;
}

function trySandbox(type: "namespace" | "landlock", major: number): Promise<string> {
  return withScope(async (scope) => {
    const workspace = await createWorkspace(scope);
    const sandbox = await openSandbox({ type, major, workspace, transfer: "auto", outside: [] });
    scope.defer(() => sandbox.close());
    await proveIsolation(sandbox);
    return `${sandbox.description.postgresVersion} runs, provably isolated.`;
  });
}
