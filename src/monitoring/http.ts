import { unescape as decodePercents } from "node:querystring";
import { setTimeout as sleep } from "node:timers/promises";
import { ExponentialBackoff, handleWhen, retry } from "cockatiel";
import { codeOf, messageOf } from "../core/errors.ts";
import { VERSION } from "../core/package.ts";

export interface HttpRequest {
  method: "GET" | "POST" | "PUT";
  url: string;
  headers?: Record<string, string>;
  body?: string;
}

const RETRIES = 4;
const ATTEMPT_MS = 8000;

class HttpRefusal extends Error {
  constructor(readonly status: number) {
    super(`it answered ${status}`);
  }
}

const policy = retry(
  handleWhen((error) => !(error instanceof HttpRefusal) || error.status >= 500 || [408, 429].includes(error.status)),
  { maxAttempts: RETRIES, backoff: new ExponentialBackoff({ initialDelay: 200, maxDelay: 2000 }) },
);

/** Sends the same request until it is accepted or plainly refused. Errors name the host only: the rest may be secret. */
export async function send(request: HttpRequest, signal: AbortSignal): Promise<void> {
  try {
    await policy.execute(() => attempt(request, signal), signal);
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
  if (response.ok) return;
  const askedSeconds = [429, 503].includes(response.status) ? Number(response.headers.get("retry-after")) : 0;
  if (askedSeconds > 0) await sleep(Math.min(askedSeconds, 60) * 1000, undefined, { signal });
  throw new HttpRefusal(response.status);
}
