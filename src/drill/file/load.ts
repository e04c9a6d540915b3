import { UsageError } from "../../core/errors.ts";
import { parseProductionUrl } from "../../spec/production-url.ts";
import { estimatesOf, loadRunbook } from "../../spec/runbook.ts";
import { parseTarget } from "../../spec/target.ts";
import { readYamlFile } from "../../spec/yaml-file.ts";
import { type Drill, drillSchema } from "./schema.ts";

/** Reads a drill file and its runbook. Any fault is a UsageError that gives file, line and cause. */
export function loadDrill(path: string, env: NodeJS.ProcessEnv = process.env): Promise<Drill> {
  return readDrill(path, env, []);
}

/** For a command that sends no notifications or metrics, and so must not wait for somebody to find a webhook. */
export function loadSilentDrill(path: string): Promise<Drill> {
  return readDrill(path, process.env, ["notify", "metrics"]);
}

/** The same, for one that does not ask production either. */
export function loadOfflineDrill(path: string): Promise<Drill> {
  return readDrill(path, process.env, ["notify", "metrics", "production"]);
}

/** A real recovery reads the file elsewhere, and does not stop for `production`. */
export function schemaForRun(env: NodeJS.ProcessEnv): typeof drillSchema {
  return drillSchema.superRefine(({ production }, context) => {
    try {
      if (production !== undefined) parseProductionUrl(production, env);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      context.addIssue({ code: "custom", message: error.message, path: ["production"] });
    }
  });
}

async function readDrill(path: string, env: NodeJS.ProcessEnv, unused: readonly string[]): Promise<Drill> {
  const { value, file } = await readYamlFile(path, schemaForRun(env), env, (at) =>
    unused.includes(String(at[0])) ? at.slice(0, 1) : "refuse",
  );
  return withRunbook({ ...value, runbook: undefined, file }, value.runbook);
}

export async function withRunbook(drill: Drill, path: string | undefined): Promise<Drill> {
  if (path === undefined) return drill;
  const runbook = await loadRunbook(path);
  const phases = { ...estimatesOf(runbook), ...drill.tabletop.phases };
  return { ...drill, tabletop: { ...drill.tabletop, phases }, runbook };
}

/** The drill with a target from the command line in place of its own, if one was given. */
export function aimAt(drill: Drill, target: string | undefined): Drill {
  return target === undefined ? drill : { ...drill, targets: [parseTarget(target)], isAimed: true };
}

/** For work on one copy. A nightly drill's several targets stand for `latest` if that is among them. */
export function withOneTarget(drill: Drill, command: string): Drill {
  if (drill.targets.length === 1) return drill;
  const latest = drill.targets.find(({ kind }) => kind === "latest");
  if (!latest) throw new UsageError(`${command} needs a single target; choose one with --target, such as latest.`);
  return { ...drill, targets: [latest] };
}
