import type { Readable } from "node:stream";
import type { HttpAnswer } from "./session.ts";

/** How much of a body `capture` looks at. */
const HEAD_BYTES = 8 * 2 ** 20;

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export interface ReadBody {
  bytes: number;
  head: Buffer;
  /** Of the texts that were looked for. */
  found: Set<string>;
}

/** Reads a body of any size to its end, in little memory. */
export async function readBody(body: Readable, wanted: readonly string[]): Promise<ReadBody> {
  const overlap = Math.max(0, ...wanted.map((text) => Buffer.byteLength(text)));
  const found = new Set<string>();
  const head: Buffer[] = [];
  let bytes = 0;
  let tail: Buffer = Buffer.alloc(0);
  for await (const chunk of body) {
    if (bytes < HEAD_BYTES) head.push(chunk);
    bytes += chunk.length;
    const window = Buffer.concat([tail, chunk]);
    for (const text of wanted) if (!found.has(text) && window.includes(text)) found.add(text);
    tail = window.subarray(Math.max(0, window.length - overlap));
  }
  return { bytes, head: Buffer.concat(head), found };
}

export function headerLines({ headers }: HttpAnswer): string[] {
  return Object.entries(headers).flatMap(([name, values = []]) => [values].flat().map((value) => `${name}: ${value}`));
}

/** The pattern's first group, or else all that it matches: in the body, or else in a line such as `location: /7`. */
export function captureFrom(answer: HttpAnswer, { head }: ReadBody, pattern: string): string | undefined {
  const inBody = new RegExp(pattern).exec(String(head));
  const match = inBody ?? new RegExp(pattern, "im").exec(headerLines(answer).join("\n"));
  const value = match?.[1] ?? match?.[0];
  return value && inBody && /html/i.test(answer.headers["content-type"] ?? "") ? unescapeHtml(value) : value;
}

function unescapeHtml(text: string): string {
  return text.replace(/&(?:#(x[\da-f]{1,5}|\d{1,6})|(\w+));/gi, (whole, number?: string, name = "") => {
    if (number) return String.fromCodePoint(Number(`0${number}`));
    return Object.hasOwn(ENTITIES, name) ? (ENTITIES[name] as string) : whole;
  });
}
