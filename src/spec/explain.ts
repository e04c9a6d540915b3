import * as z from "zod";
import { nearest } from "../core/nearest.ts";

export interface KeyProblem {
  at: readonly PropertyKey[];
  message: string;
}

const KINDS: Record<string, string> = {
  object: "a set of keys",
  record: "a set of keys",
  array: "a list",
  string: "text",
  boolean: "true or false",
};

/** Zod's issues as sentences for the person who wrote the file. Unknown keys come first: they explain the rest. */
export function explainIssues(all: readonly z.core.$ZodIssue[], schema: z.ZodType, input: unknown): KeyProblem[] {
  const issues = all.flatMap(intended);
  const unknown = issues.flatMap((issue) => {
    const keys = issue.code === "unrecognized_keys" ? issue.keys : [];
    return keys.map((key) => {
      const closest = nearest(key, keysAt(schema, input, issue.path));
      // Between braces, YAML ends a value at a comma and takes what follows for a key.
      const isSpilt = valueAt(input, [...issue.path, key]) === null && /\s/.test(key);
      const nearestKey = closest ? `; the nearest valid key is "${closest}"` : "";
      const advice = isSpilt ? "; between braces, a value with a comma needs quotes" : nearestKey;
      return { at: [...issue.path, key], message: `unknown key "${key}"${advice}` };
    });
  });
  const others = issues
    .filter((issue) => issue.code !== "unrecognized_keys")
    .map((issue) => ({ at: issue.path, message: explain(issue, valueAt(input, issue.path)) }));
  return [...unknown, ...others];
}

/** Of a union's alternatives, the complaints of the one whose type the value has. */
function intended(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  const branches = issue.code === "invalid_union" ? issue.errors.filter((errors) => !errors.some(isWrongType)) : [];
  if (branches.length !== 1) return [issue];
  return branches.flat().flatMap((inner) => intended({ ...inner, path: [...issue.path, ...inner.path] }));
}

function isWrongType(issue: z.core.$ZodIssue): issue is z.core.$ZodIssueInvalidType {
  return issue.code === "invalid_type" && issue.path.length === 0;
}

function explain(issue: z.core.$ZodIssue, value: unknown): string {
  const name = z.core.toDotPath(issue.path) || "the file";
  const choices = choicesOf(issue).map(String);
  const oneOf = choices.length > 0 ? `; use one of ${choices.join(", ")}` : "";
  if (value === undefined) return `${name} is missing${oneOf}`;
  if (value === null) return `${name} is empty${oneOf}`;
  if (oneOf)
    return `${name}: ${JSON.stringify(value)} is unknown, the nearest is "${nearest(String(value), choices)}"${oneOf}`;
  const alternatives = issue.code === "invalid_union" ? issue.errors.flat().filter(isWrongType) : [];
  const expected = (issue.code === "invalid_type" ? [issue] : alternatives).map((each) => each.expected);
  if (expected.length > 0) {
    const advice = expected.includes("string") && typeof value !== "object" ? "; put it in quotes" : "";
    return `${name} must be ${expected.map((kind) => KINDS[kind] ?? `a ${kind}`).join(" or ")}${advice}`;
  }
  if (issue.code === "invalid_union") return `${name} has the wrong form`;
  if (issue.code === "too_small" && issue.origin === "array") return `${name}: must not be empty`;
  return `${name}: ${issue.message}`;
}

/** The values that a key may have, if they can be listed. */
export function choicesOf(issue: z.core.$ZodIssue): unknown[] {
  const options = "values" in issue ? issue.values : "options" in issue ? issue.options : undefined;
  return Array.isArray(options) ? options : [];
}

export function valueAt(input: unknown, at: readonly PropertyKey[]): unknown {
  return at.reduce((value: unknown, step) => (value as Record<PropertyKey, unknown> | null)?.[step], input);
}

/** The keys that the schema allows at a path, choosing among variants by the input's `type`. */
function keysAt(schema: z.core.$ZodType, input: unknown, at: readonly PropertyKey[]): string[] {
  const [step, ...rest] = at;
  if (schema instanceof z.ZodPipe)
    return keysAt(schema.in instanceof z.ZodTransform ? schema.out : schema.in, input, at);
  if ("innerType" in schema._zod.def) return keysAt(schema._zod.def.innerType as z.ZodType, input, at);
  if (schema instanceof z.ZodUnion) {
    const type = valueAt(input, ["type"]);
    return schema.options
      .filter((option) => type === undefined || option._zod.propValues?.type?.has(type as string))
      .flatMap((option) => keysAt(option, input, at));
  }
  if (step === undefined) {
    if (schema instanceof z.ZodRecord && schema.keyType instanceof z.ZodEnum) return schema.keyType.options.map(String);
    return schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
  }
  const inner =
    schema instanceof z.ZodArray ? schema.element : schema instanceof z.ZodObject && schema.shape[String(step)];
  return inner ? keysAt(inner, valueAt(input, [step]), rest) : [];
}
