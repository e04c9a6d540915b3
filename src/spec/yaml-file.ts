import { dirname, resolve } from "node:path";
import { type Document, isMap, isScalar, isSeq } from "yaml";
import type * as z from "zod";
import { messageOf, UsageError } from "../core/errors.ts";
import { expandVariables } from "./expand.ts";
import { explainIssues, type KeyProblem, valueAt } from "./explain.ts";
import { origin } from "./fields.ts";
import { parseYaml } from "./parse-yaml.ts";
import { readText } from "./read-text.ts";

const MAX_PROBLEMS = 10;

/** What becomes of a value that needs a variable which is not set. A path names the key or entry to go without. */
export type UnsetPolicy = (at: readonly PropertyKey[], written: unknown) => "refuse" | "leave" | PropertyKey[];

export interface DroppedKey extends KeyProblem {
  written: unknown;
}

/** Parses, expands `${VAR}` and validates, and reports each problem at its line. */
export async function readYamlFile<T>(
  path: string,
  schema: z.ZodType<T>,
  env: NodeJS.ProcessEnv,
  whenUnset: UnsetPolicy = () => "refuse",
): Promise<{ value: T; file: { path: string; text: string }; dropped: DroppedKey[] }> {
  const text = await readText(path);
  const { document, placeOf } = parseYaml(path, text, { merge: true });
  const locate = (problems: KeyProblem[]): UsageError => {
    const lines = new Set<string>();
    for (const { at, message } of problems) {
      if (lines.size < MAX_PROBLEMS) lines.add(`${placeOf(nodeAt(document, at))}: ${message}`);
    }
    return new UsageError([...lines].join("\n"));
  };
  let written: unknown;
  try {
    written = document.toJS();
  } catch (error) {
    throw new UsageError(`${path}:1: ${messageOf(error)}`);
  }
  const { value, problems } = expandVariables(written, env);
  const needed = problems.filter(({ at }) => whenUnset(at, value) === "refuse");
  if (needed.length > 0) throw locate(needed);
  const dropped = dropKeys(value, problems, whenUnset);
  const parse = (): z.ZodSafeParseResult<T> => {
    const result = origin.run(dirname(resolve(path)), () => schema.safeParse(value));
    // Until then, Node 20 calls a hook for every promise of the run.
    origin.disable();
    return result;
  };
  let parsed = parse();
  if (dropEmptySections(value, parsed.error?.issues ?? [])) parsed = parse();
  if (!parsed.success) throw locate(explainIssues(parsed.error.issues, schema, value));
  return { value: parsed.data, file: { path: resolve(path), text }, dropped };
}

function dropKeys(input: unknown, problems: readonly KeyProblem[], whenUnset: UnsetPolicy): DroppedKey[] {
  const dropped = new Map<string, DroppedKey>();
  for (const problem of problems) {
    const at = whenUnset(problem.at, input);
    if (typeof at !== "string") dropped.set(at.join(), { ...problem, at, written: valueAt(input, at) });
  }
  // From the end, so that a list's other entries keep their numbers until their turn.
  for (const { at } of [...dropped.values()].reverse()) {
    const [holder, key] = [valueAt(input, at.slice(0, -1)), at.at(-1)];
    if (Array.isArray(holder)) holder.splice(Number(key), 1);
    else Reflect.deleteProperty(holder as object, String(key));
  }
  return [...dropped.values()];
}

/** A list or a set of keys whose entries are all commented out reads as null. An empty single value stays an error. */
function dropEmptySections(input: unknown, issues: readonly z.core.$ZodIssue[]): boolean {
  const empty = issues.filter((issue) => {
    const isSection = issue.code === "invalid_type" && ["array", "object", "record"].includes(issue.expected);
    // Without its expect, a sql check would mean something else.
    const key = issue.path.at(-1);
    return isSection && typeof key === "string" && key !== "expect" && valueAt(input, issue.path) === null;
  });
  for (const { path } of empty)
    Reflect.deleteProperty(valueAt(input, path.slice(0, -1)) as object, String(path.at(-1)));
  return empty.length > 0;
}

/** The deepest part of the path that exists. */
function nodeAt(document: Document, at: readonly PropertyKey[]): unknown {
  let node: unknown = document.contents;
  let deepest = node;
  for (const step of at) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    deepest = pair?.key ?? node ?? deepest;
  }
  return deepest;
}
