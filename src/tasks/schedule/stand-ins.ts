import * as z from "zod";
import { schemaForRun } from "../../drill/file/load.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { explainIssues, valueAt } from "../../spec/explain.ts";
import { readYamlFile } from "../../spec/yaml-file.ts";
import { exampleBucketUrl } from "../../storage/location.ts";

/** One value of each form that a key may ask for. None is ever contacted. */
const STAND_INS = ["http://localhost/", exampleBucketUrl("bucket"), "1", "1d", "1/s", "1GB", "1GB/s", "50%", "latest"];

interface UnsetValue {
  at: readonly PropertyKey[];
  /** Those not yet tried. Undefined takes the key out, and comes last. */
  standIns: unknown[];
}

/**
 * Reads a drill file as `run` would, but takes a value to be right if it needs a variable that is not set here. Where
 * any text will do, such as in a path, `${NAME}` stays in it.
 */
export async function readWithStandIns(path: string): Promise<{ drill: Drill; runbook: string | undefined }> {
  const schema = schemaForRun(process.env);
  const unset = new Map<string, UnsetValue>();
  const lenient = z.preprocess((written) => {
    while (replaceOne(written, schema, unset));
    return written;
  }, schema);
  const { value, file } = await readYamlFile(path, lenient, process.env, (at) => {
    if (at.length === 0) return "refuse";
    unset.set(JSON.stringify(at), { at, standIns: [...STAND_INS, undefined] });
    return "leave";
  });
  return { drill: { ...value, runbook: undefined, file }, runbook: value.runbook };
}

/** Puts the next stand-in for a value that the schema complains of. Returns false once it complains of none. */
function replaceOne(written: unknown, schema: z.ZodType, unset: ReadonlyMap<string, UnsetValue>): boolean {
  const issues = (schema.safeParse(written).error?.issues ?? []).filter(({ code }) => code !== "unrecognized_keys");
  for (const issue of issues) {
    const [problem] = explainIssues([issue], schema, written);
    const value = unset.get(JSON.stringify(problem?.at));
    if (!value?.standIns.length) continue;
    const [choice] = "values" in issue ? issue.values : [];
    const holder = valueAt(written, value.at.slice(0, -1)) as object;
    Reflect.set(holder, value.at.at(-1) as PropertyKey, choice ?? value.standIns.shift());
    return true;
  }
  return false;
}
