import * as z from "zod";
import { UsageError } from "../../core/errors.ts";
import { refuseNamesakes } from "../../drill/file/find.ts";
import { loadDrill } from "../../drill/file/load.ts";
import { anyVariable } from "../../drill/file/outline.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { shortDigest } from "../../result/files.ts";
import { duration, text } from "../../spec/fields.ts";
import { LIBPQ_VARIABLES } from "../../spec/production-url.ts";
import { readYamlFile } from "../../spec/yaml-file.ts";
import { storesNamedIn } from "../../storage/location.ts";
import type { ObjectStore } from "../../storage/remote/driver.ts";
import { type Cadence, cadenceOf } from "./cadence.ts";

/** What a scheduler needs to know of a drill. Nothing that is printed from it holds the value of one of its variables. */
export interface ScheduledJob {
  /** Names a unit, a CronJob or a workflow's job. */
  id: string;
  file: { path: string; text: string };
  /** The drill file's keys, unexpanded. */
  written: Record<string, unknown>;
  /** The environment variables that the file reads. */
  variables: string[];
  /** The drill itself, if all its variables are set here. */
  loaded?: Drill;
  cadence: Cadence;
}

/** A file to install, or just a line for crontab. */
export interface SchedulerFile {
  name: string;
  text: string;
}

export interface Schedule {
  definitions: SchedulerFile[];
  /** What the person must still do, or know. */
  advice: string[];
}

/** Kubernetes allows a CronJob 52 characters. */
const MAX_SLUG = 32;
const OUTLINE = z.looseObject({ name: text, source: z.looseObject({}) });

export async function readJobs(paths: string[], every: string, at: string | undefined): Promise<ScheduledJob[]> {
  const drills = [];
  for (const path of paths) drills.push(await readUnexpanded(path));
  refuseNamesakes(drills);
  if (drills.some(({ file }) => /\p{Cc}/u.test(file.path)))
    throw new UsageError("A drill file's path must be one line of text.");
  return drills.map(({ name, ...drill }) => ({ id: idOf(name), ...drill, cadence: cadenceOf(name, every, at) }));
}

/** A drill's secrets are seldom set where its schedule is written, so then only its outline is known. */
async function readUnexpanded(path: string): Promise<Omit<ScheduledJob, "id" | "cadence"> & { name: string }> {
  const read = new Set<string>();
  const placeholders = anyVariable((name) => {
    read.add(name);
    return `\${${name}}`;
  });
  const { value, file } = await readYamlFile(path, OUTLINE, placeholders);
  const variables = [...read].sort();
  const odd = variables.find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (odd !== undefined) throw new UsageError(`${path}: \${${odd}} does not name an environment variable`);
  const loaded = variables.every((name) => name in process.env) ? await loadDrill(path) : undefined;
  return { name: value.name, file, written: value, variables, loaded };
}

function idOf(name: string): string {
  const slug = (name.toLowerCase().match(/[a-z0-9]+/g) ?? []).join("-");
  if (slug === name && slug.length <= MAX_SLUG) return `pgrehearse-${slug}`;
  return `pgrehearse-${slug.slice(0, MAX_SLUG)}-${shortDigest(name)}`.replaceAll("--", "-");
}

/** The variables that the job must be given: the file's own, a bucket's, and those with which this shell reaches production. */
export function neededVariables(job: ScheduledJob, { isKeyless = false } = {}): string[] {
  const carried = addressOfStores(job);
  const credentials = storesOf(job).flatMap((store) =>
    isKeyless ? (store.workloadIdentity?.variables ?? []) : store.credentialVariables(process.env),
  );
  const ofLibpq = job.written.production === undefined ? [] : LIBPQ_VARIABLES.filter((name) => process.env[name]);
  return [...new Set([...job.variables, ...ofLibpq, ...credentials.filter((name) => !(name in carried))])];
}

/** The variables that name a key file, which a job on another machine will not find. */
export function keyFileVariables(job: ScheduledJob): string[] {
  return storesOf(job).flatMap(({ keyFileVariable }) => keyFileVariable ?? []);
}

/** Also those that only a variable names. */
export function storesOf({ written, loaded }: ScheduledJob): ObjectStore[] {
  return storesNamedIn(JSON.stringify([written, loaded?.source, loaded?.upload, loaded?.checks]));
}

/** Where the drill's stores are, as this shell has it. Without that the job would ask the default provider instead. */
export function addressOfStores(job: ScheduledJob): Record<string, string> {
  return carriedOver(storesOf(job).flatMap(({ addressVariables }) => addressVariables));
}

/** Those that are set here, unless one has a password or a signature in it. */
export function carriedOver(names: readonly string[]): Record<string, string> {
  const values = names.map((name) => [name, process.env[name] ?? ""] as const);
  return Object.fromEntries(values.filter(([, value]) => /^\P{Cc}+$/u.test(value) && !/:[^/]*@|[?&]sig=/.test(value)));
}

const WINDOW_KEYS = z.object({
  objectives: z.object({ window: z.string() }),
  window: z.object({ budget: duration.optional().catch(undefined) }).optional(),
});

/** Null if it proves none. It is read from the file as written, whose variables may not be set here. */
export function windowOf({ written, loaded }: ScheduledJob): { budgetMs: number | undefined } | null {
  const { data } = WINDOW_KEYS.safeParse(written);
  return data ? { budgetMs: loaded?.window.budget ?? data.window?.budget } : null;
}

/** For a runner that keeps no disk. */
export function adviceOnLedger(job: ScheduledJob): string | false {
  const isKept = windowOf(job) === null || job.written.upload !== undefined;
  return !isKept && "without `upload` the window's ledger is lost after each run, which then proves it all anew.";
}

/** `status` and the alerts judge a drill by `metrics.expectEvery`, which no scheduler can set. */
export function adviceOnInterval({ id, loaded, cadence }: ScheduledJob): string[] {
  const hours = cadence.sundays ? 168 : 24 / cadence.hours.length;
  if (!loaded || loaded.metrics.expectEvery === hours * 3_600_000) return [];
  return [`${id}: set metrics.expectEvery to ${hours}h in its file, so that it is overdue at the right time.`];
}
