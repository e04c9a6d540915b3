import { existsSync } from "node:fs";
import { chmod, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { DrillError, messageOf, UsageError } from "../../core/errors.ts";
import type { Scope } from "../../core/scope.ts";
import { drillSchema } from "../../drill/file/schema.ts";
import { RunLifecycle } from "../../drill/lifecycle.ts";
import type { PipelineOptions } from "../../drill/options.ts";
import { answered, withProductionsAnswer } from "../../drill/production/consult.ts";
import { isPhysical, openRepository } from "../../drill/stages/open.ts";
import { recoverTargets } from "../../drill/stages/recover.ts";
import { judgeTarget, measureRpo, type TargetResult } from "../../drill/target-result.ts";
import { refuseInsideRepository } from "../../evidence/repository-guard.ts";
import type { LoadedDump } from "../../recovery/logical/load.ts";
import { refusalOf } from "../../recovery/logical/row-security/verdict.ts";
import type { LoadedBase } from "../../recovery/physical/load.ts";
import { shortDigest } from "../../result/files.ts";
import type { Report } from "../../result/report.ts";
import { clusterNameOf } from "../../sources/registry.ts";
import { compose, type DrillDraft } from "./compose.ts";
import { findConfig } from "./find-config.ts";
import type { ProductionKey } from "./production.ts";
import { type InitHints, recognise } from "./recognise.ts";
import { study } from "./study.ts";
import { suggestWindow } from "./window.ts";

const ELSEWHERE = "give --out a file elsewhere";

export interface InitRequest extends InitHints {
  /** An absolute path or a bucket's URL. */
  location: string;
  /** The absolute path of the drill file to write. */
  file: string;
  image?: string;
  production?: ProductionKey;
}

/** Restores the repository once and writes a drill file for it. There is no draft, and no file, if no copy came up. */
export async function initDrill(
  scope: Scope,
  request: InitRequest,
  options: PipelineOptions,
): Promise<{ report: Report; draft?: DrillDraft; refusal?: DrillError; hasAnswered?: boolean }> {
  const { location, file, image, production } = request;
  if (existsSync(file)) throw new UsageError(`${file} exists already; choose another name with --out.`);
  if (!existsSync(dirname(file))) throw new UsageError(`There is no folder ${dirname(file)}.`);
  let draft: DrillDraft | undefined;
  let { configText, configFor = "", database, ...source } = await recognise(location, request, options.signal);
  if (configText !== undefined) {
    const config = join(dirname(file), `${basename(file).replace(/\.\w+$/, "")}.pgbackrest.conf`);
    await refuseInsideRepository([{ source: { location: configFor } }], config, ELSEWHERE);
    await create(config, configText);
    scope.defer(() => draft ?? rm(config));
    source = { ...source, config };
  }

  const sandbox = image && { sandbox: { type: "container", image } };
  // A dump that row security leaves in doubt is refused only once there is a drill file in which to answer that.
  const tried = source.type === "dump" ? { ...source, allowRowSecurity: true } : source;
  const keys = drillSchema.parse({ name: "init", source: tried, database, production: production?.url, ...sandbox });
  const drill = { ...keys, runbook: undefined, file: { path: file, text: "" } };
  await refuseInsideRepository([drill], file, ELSEWHERE);
  const { report, found, asked, archiveCommand, dump } = await RunLifecycle.around(
    drill,
    options,
    async (lifecycle) => {
      const { run } = lifecycle;
      // Its role may be yet to be made. If it does answer, it says which timeline to follow.
      const asked = await withProductionsAnswer(drill, run.signal, (text) =>
        run.emit({ type: "note", level: "warn", text }),
      );
      const repository = await openRepository(lifecycle, asked);
      const [result] = (await recoverTargets(repository, drill.targets)) as [TargetResult];
      const rpo = await measureRpo(repository.recovery, run.startedAt, drill);
      const report = judgeTarget(run, "drill", drill, result, { rpo });
      const { recovered } = result;
      // Damage may keep the catalog from being read, and then it is the damage that must be reported.
      const unlessDamaged = (error: unknown): undefined | Promise<never> =>
        report.failure ? undefined : Promise.reject(error);
      const found = recovered && (await study(run, drill, recovered).catch(unlessDamaged));
      const physical = isPhysical(repository) ? (result.loaded as LoadedBase | undefined) : undefined;
      const dump = isPhysical(repository) ? undefined : (result.loaded as LoadedDump | undefined);
      return { report, found, asked, dump, archiveCommand: physical?.configuration.settings.get("archive_command") };
    },
  );
  const unrecognised = report.assumptions.find(({ id }) => id === "not-a-backup");
  // The kind of repository was only our guess.
  if (report.failure?.code === "no-backup" && unrecognised)
    throw new DrillError(
      "source-unavailable",
      `No backup was recognised in ${location}. ${unrecognised.text}`,
      "If one of them holds a backup, unpack it into a folder, and name that.",
    );
  if (!found) return { report };

  const written = Object.entries(source).map(([key, value]) => [key, asWritten(value, dirname(file))]);
  // Many clusters have a database of the same name, and drills that share a name share their history.
  const own =
    (await clusterNameOf(source)) ??
    `${found.database}-${shortDigest(report.recovery?.systemId ?? location).slice(0, 6)}`;
  const name = own.replace(/\p{Cc}/gu, " ").slice(0, 100);
  const lacksConfig = report.assumptions.some(
    ({ id, text }) => id.startsWith("configuration-") && text.includes("postgresql.conf"),
  );
  const config =
    lacksConfig && report.recovery
      ? await findConfig({ ...report.recovery, location, source, archiveCommand })
      : undefined;
  const composed = {
    ...found,
    name,
    window: await suggestWindow({ ...asked, database: found.database }, report.rto.measuredMs, options.signal),
    image,
    production: production?.written,
    config: config && { ...config, folder: config.folder && asWritten(config.folder, dirname(file)) },
    source: Object.fromEntries(written),
    rowSecurity: dump?.rowSecurity,
  };
  await create(file, compose(composed));
  draft = composed;
  const refusal = dump && refusalOf(report.recovery?.backup ?? "", { ...dump.rowSecurity, declared: {} });
  return { report, draft, refusal, hasAnswered: answered(asked) !== undefined };
}

/** Paths below the drill file's folder are relative, so that the two can move together. */
function asWritten(value: string, folder: string): string {
  return `${value}/`.startsWith(`${folder}/`) ? `./${relative(folder, value)}` : value;
}

/** Secrets stay in the environment, so the file is for all to read: drills often run as another user, such as postgres. */
async function create(path: string, text: string): Promise<void> {
  try {
    await writeFile(path, text, { flag: "wx" });
    if (!hasCredential(text)) await chmod(path, 0o644);
  } catch (error) {
    throw new UsageError(`${path}: cannot be written: ${messageOf(error)}`);
  }
}

/** A location or an endpoint is written as it was given, and may have a password or a signature in it. */
function hasCredential(text: string): boolean {
  return /:\/\/[^\s/:@]*:(?!\$\{\w+\}@)[^\s/]+@|[?&](sig|[\w-]*signature)=/i.test(text);
}
