import type { SpecOf } from "../../spec/checks.ts";
import { PLACEHOLDER } from "../../spec/http-check.ts";
import { asTexts } from "../../spec/program.ts";
import type { HttpRequest } from "./session.ts";

export type Captured = ReadonlyMap<string, string>;

const JSON_TYPE = "application/json";
const FORM_TYPE = "application/x-www-form-urlencoded";

export function fill(template: string, captured: Captured, encode = (value: string): string => value): string {
  return template.replace(PLACEHOLDER, (whole, name: string) => {
    const value = captured.get(name);
    return value === undefined ? whole : encode(value);
  });
}

/** Each captured value is escaped as its place in the request demands. */
export function requestOf(spec: SpecOf<"http">, captured: Captured): HttpRequest {
  const written = Object.entries(asTexts(spec.headers));
  const headers = Object.fromEntries(written.map(([name, value]) => [name.toLowerCase(), fill(value, captured)]));
  const content = contentOf(spec, headers["content-type"], captured);
  return {
    url: urlOf(spec.url, captured),
    method: spec.method?.toUpperCase() ?? (content ? "POST" : "GET"),
    headers: { ...(content && { "content-type": content.type }), ...headers },
    body: content?.body,
  };
}

/** Before the query, a value may be a whole link as a page gave it. */
function urlOf(template: string, captured: Captured): URL {
  const [path = "", query = ""] = template.split(/(\?.*)/s);
  return new URL(fill(path, captured) + fill(query, captured, encodeURIComponent));
}

function contentOf(
  { form, body }: SpecOf<"http">,
  declaredType: string | undefined,
  captured: Captured,
): { type: string; body: string } | undefined {
  if (form) {
    const fields = Object.entries(asTexts(form)).map(([name, value]): [string, string] => [
      name,
      fill(value, captured),
    ]);
    return { type: FORM_TYPE, body: String(new URLSearchParams(fields)) };
  }
  if (body === undefined) return undefined;
  const template = typeof body === "string" ? body : JSON.stringify(body);
  const type = declaredType ?? (/^\s*(\[|\{(?!\{))/.test(template) ? JSON_TYPE : FORM_TYPE);
  if (/json/i.test(type))
    return { type, body: fill(template, captured, (value) => JSON.stringify(value).slice(1, -1)) };
  return { type, body: fill(template, captured, type.startsWith(FORM_TYPE) ? encodeURIComponent : undefined) };
}

/** What a browser sends next. Credentials stay with the origin that they were meant for. */
export function redirected(request: HttpRequest, status: number, url: URL): HttpRequest {
  const becomesGet = status === 303 ? request.method !== "HEAD" : status <= 302 && request.method === "POST";
  const isDropped = (name: string): boolean =>
    (becomesGet && name.startsWith("content-")) ||
    (url.origin !== request.url.origin && ["authorization", "cookie", "host"].includes(name));
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !isDropped(name)));
  return becomesGet ? { url, method: "GET", headers } : { ...request, url, headers };
}
