import { dirname, resolve } from "node:path";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import type * as z from "zod";
import { messageOf, UsageError } from "../core/errors.ts";
import { expandVariables } from "./expand.ts";
import { explainIssues, type Problem } from "./explain.ts";
import { origin } from "./fields.ts";
import { readText } from "./read-text.ts";

const MAX_PROBLEMS = 10;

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
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const refuse = (problems: { offset: number; message: string }[]): UsageError => {
    const lines = problems.map(({ offset, message }) => `${path}:${lineCounter.linePos(offset).line}: ${message}`);
    return new UsageError([...new Set(lines)].slice(0, MAX_PROBLEMS).join("\n"));
  };
  const locate = (problems: Problem[]): UsageError =>
    refuse(problems.map(({ at, message }) => ({ offset: offsetOf(document, at), message })));

  if (document.errors.length > 0) {
    throw refuse(document.errors.slice(0, 1).map((error) => ({ offset: error.pos[0], message: error.message })));
  }
  let written: unknown;
  try {
    written = document.toJS();
  } catch (error) {
    throw refuse([{ offset: 0, message: messageOf(error) }]);
  }
  const { value, problems } = expandVariables(written, env);
  if (problems.length > 0) throw locate(problems);
  const parsed = origin.run(dirname(resolve(path)), () => schema.safeParse(value));
  if (!parsed.success) throw locate(explainIssues(parsed.error.issues, schema, value));
  return { value: parsed.data, file: { path: resolve(path), text } };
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
