import * as z from "zod";
import { schemaForRun } from "../../drill/file/load.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { choicesOf, explainIssues, valueAt } from "../../spec/explain.ts";
import { readYamlFile } from "../../spec/yaml-file.ts";
import { exampleBucketUrl } from "../../storage/location.ts";

/** One value of each form that a key may ask for. None is ever contacted. */
const STAND_INS = ["http://localhost/", exampleBucketUrl("bucket"), "1", "1d", "1/s", "1GB", "1GB/s", "50%", "latest"];

interface UnsetValue {
  at: readonly PropertyKey[];
  /** Those not yet tried. Undefined takes the key out, and comes last. */
  standIns: unknown[];
}

interface DrillWithStandIns {
  drill: Drill;
  runbook: string | undefined;
  /** False if a variable will name the backup tool, so that `source.type` is only a guess. */
  isToolKnown: boolean;
}

/**
 * Reads a drill file as `run` would, but takes a value to be right if it needs a variable that is not set here. Where
 * any text will do, such as in a path, `${NAME}` stays in it.
 */
export async function readWithStandIns(path: string): Promise<DrillWithStandIns> {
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
  const isToolKnown = !unset.has(JSON.stringify(["source", "type"]));
  return { drill: { ...value, runbook: undefined, file }, runbook: value.runbook, isToolKnown };
}

/** Puts the next stand-in for a value that the schema complains of. Returns false once it complains of none. */
function replaceOne(written: unknown, schema: z.ZodType, unset: ReadonlyMap<string, UnsetValue>): boolean {
  const issuesNow = (): z.core.$ZodIssue[] => schema.safeParse(written).error?.issues ?? [];
  for (const issue of issuesNow().filter(({ code }) => code !== "unrecognized_keys")) {
    const [problem] = explainIssues([issue], schema, written);
    const value = unset.get(JSON.stringify(problem?.at));
    if (!value?.standIns.length) continue;
    const holder = valueAt(written, value.at.slice(0, -1)) as object;
    const put = (standIn: unknown): boolean => Reflect.set(holder, value.at.at(-1) as PropertyKey, standIn);
    // A `type` decides which keys may stand beside it, so it is taken to be the one that they fit best.
    const ranked = choicesOf(issue).map((choice) => {
      put(choice);
      const problems = explainIssues(issuesNow(), schema, written);
      return { choice, faults: problems.filter(({ at }) => !unset.has(JSON.stringify(at))).length };
    });
    const [best] = ranked.sort((a, b) => a.faults - b.faults);
    put(best?.choice ?? value.standIns.shift());
    return true;
  }
  return false;
}
