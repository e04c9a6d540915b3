import { type Drill, drillSchema } from "./drill.ts";
import { readYamlFile } from "./yaml-file.ts";

/** Reads a drill file. Any fault is a UsageError that gives file, line and cause. */
export async function loadDrill(path: string, env: NodeJS.ProcessEnv = process.env): Promise<Drill> {
  const { value, file } = await readYamlFile(path, drillSchema, env);
  return { ...value, file };
}
