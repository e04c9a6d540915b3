import * as z from "zod";
import { UsageError } from "../../core/errors.ts";
import { loadDrill } from "../../drill/file/load.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { shortDigest } from "../../result/files.ts";
import { text } from "../../spec/fields.ts";
import { readYamlFile } from "../../spec/yaml-file.ts";
import { credentialVariablesFor } from "../../storage/location.ts";
import { type Cadence, cadenceOf } from "./cadence.ts";

/** What a scheduler needs to know of a drill. Nothing that is printed from it holds a variable's value. */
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
  const jobs: ScheduledJob[] = [];
  for (const path of paths) {
    const { name, ...drill } = await readUnexpanded(path);
    const id = idOf(name);
    const twin = jobs.find((job) => job.id === id);
    if (twin)
      throw new UsageError(`${path}: is named "${name}", as ${twin.file.path} is; give each drill its own name`);
    if (/\p{Cc}/u.test(drill.file.path)) throw new UsageError("A drill file's path must be one line of text.");
    jobs.push({ id, ...drill, cadence: cadenceOf(name, every, at) });
  }
  return jobs;
}

/** A drill's secrets are seldom set where its schedule is written, so then only its outline can be checked. */
async function readUnexpanded(path: string): Promise<Omit<ScheduledJob, "id" | "cadence"> & { name: string }> {
  const read = new Set<string>();
  const placeholders = new Proxy<NodeJS.ProcessEnv>(
    {},
    {
      getOwnPropertyDescriptor: () => ({ configurable: true }),
      get(_, name) {
        read.add(String(name));
        return `\${${String(name)}}`;
      },
    },
  );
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

/** The variables that the job must be given: the file's own, and a bucket's if it names one. */
export function neededVariables({ variables, written }: ScheduledJob): string[] {
  return [...new Set([...variables, ...credentialVariablesFor(JSON.stringify(written))])];
}
