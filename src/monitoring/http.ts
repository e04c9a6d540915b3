import { unescape as decodePercents } from "node:querystring";
import { codeOf, messageOf } from "../core/errors.ts";
import { VERSION } from "../core/package.ts";
import { isTransientStatus, retryAfterMs, withRetries } from "../core/retry.ts";

export interface HttpRequest {
  method: "GET" | "POST" | "PUT";
  url: string;
  headers?: Record<string, string>;
  body?: string;
}

const RETRIES = 4;
const ATTEMPT_MS = 8000;
const LONGEST_RETRY_AFTER_MS = 60_000;

class HttpRefusal extends Error {
  constructor(
    readonly status: number,
    readonly retryAfterMs: number,
  ) {
    super(`it answered ${status}`);
  }
}

/** Sends the same request until it is accepted or plainly refused. Errors name the host only: the rest may be secret. */
export async function send(request: HttpRequest, signal: AbortSignal): Promise<void> {
  let retries = 0;
  const waitAfter = (error: unknown, backoffMs: number): number | null => {
    if (retries++ === RETRIES) return null;
    if (!(error instanceof HttpRefusal)) return backoffMs;
    return isTransientStatus(error.status) ? backoffMs + Math.min(error.retryAfterMs, LONGEST_RETRY_AFTER_MS) : null;
  };
  try {
    await withRetries({ firstBackoffMs: 200, longestBackoffMs: 2000, waitAfter }, signal, () =>
      attempt(request, signal),
    );
  } catch (error) {
    const cause = error instanceof TypeError ? error.cause : error;
    const timedOut = signal.aborted || (cause instanceof Error && cause.name === "AbortError");
    const reason = timedOut ? "it did not accept it in time" : (codeOf(cause) ?? messageOf(cause));
    throw new Error(`${new URL(request.url).host}: ${reason}`);
  }
}

async function attempt(
  { method, url: written, headers: given, body }: HttpRequest,
  signal: AbortSignal,
): Promise<void> {
  const url = new URL(written);
  const headers = new Headers({ "user-agent": `pgrehearse/${VERSION}` });
  if (url.username || url.password) {
    headers.set(
      "authorization",
      `Basic ${Buffer.from(decodePercents(`${url.username}:${url.password}`)).toString("base64")}`,
    );
    url.username = url.password = "";
  }
  for (const [name, value] of Object.entries(given ?? {})) headers.set(name, value);
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), ATTEMPT_MS);
  // Following a redirect would turn a POST into an empty GET that looks delivered, or hand the headers to another host.
  const options = {
    method,
    headers,
    body,
    redirect: "manual",
    signal: AbortSignal.any([signal, patience.signal]),
  } as const;
  const response = await fetch(url, options).finally(() => clearTimeout(timer));
  await response.body?.cancel();
  if (!response.ok) throw new HttpRefusal(response.status, retryAfterMs(response.headers.get("retry-after")));
}
