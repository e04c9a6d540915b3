import { dirname, resolve } from "node:path";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import type * as z from "zod";
import { messageOf, UsageError } from "../core/errors.ts";
import { expandVariables } from "./expand.ts";
import { explainIssues, type KeyProblem, valueAt } from "./explain.ts";
import { origin } from "./fields.ts";
import { readText } from "./read-text.ts";

const MAX_PROBLEMS = 10;
/** The parser's own words for these are meant for programmers. */
const REWORDED: Record<string, string> = {
  MULTIPLE_DOCS: "a file holds one document; put what follows --- in a file of its own",
  MULTILINE_IMPLICIT_KEY: 'this line is not "key: value", with an ordinary space after the colon',
  BLOCK_AS_IMPLICIT_KEY: 'a value that holds ": " needs quotes, or this line or the next is indented wrongly',
};

export interface YamlFile<T> {
  value: T;
  file: { path: string; text: string };
}

/** Parses, expands `${VAR}` and validates, and reports each problem at its line. */
export async function readYamlFile<T>(
  path: string,
  schema: z.ZodType<T>,
  env: NodeJS.ProcessEnv,
): Promise<YamlFile<T>> {
  const text = await readText(path);
  const lineCounter = new LineCounter();
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), { lineCounter, prettyErrors: false, merge: true });
  const refuse = (problems: { offset: number; message: string }[]): UsageError => {
    const lines = problems.map(({ offset, message }) => `${path}:${lineCounter.linePos(offset).line}: ${message}`);
    return new UsageError([...new Set(lines)].slice(0, MAX_PROBLEMS).join("\n"));
  };
  const locate = (problems: KeyProblem[]): UsageError =>
    refuse(problems.map(({ at, message }) => ({ offset: offsetOf(document, at), message })));

  if (document.errors.length > 0) {
    const first = document.errors.slice(0, 1);
    throw refuse(first.map(({ pos, code, message }) => ({ offset: pos[0], message: REWORDED[code] ?? message })));
  }
  let written: unknown;
  try {
    written = document.toJS();
  } catch (error) {
    throw refuse([{ offset: 0, message: messageOf(error) }]);
  }
  const { value, problems } = expandVariables(written, env);
  if (problems.length > 0) throw locate(problems);
  const parse = (): z.ZodSafeParseResult<T> => origin.run(dirname(resolve(path)), () => schema.safeParse(value));
  let parsed = parse();
  if (dropEmptySections(value, parsed.error?.issues ?? [])) parsed = parse();
  if (!parsed.success) throw locate(explainIssues(parsed.error.issues, schema, value));
  return { value: parsed.data, file: { path: resolve(path), text } };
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

/** Where the deepest part of the path that exists is written. */
function offsetOf(document: Document, at: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of at) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const marker = pair?.key ?? node;
    if (isNode(marker) && marker.range) offset = marker.range[0];
  }
  return offset;
}
