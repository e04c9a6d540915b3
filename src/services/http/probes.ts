import { STATUS_CODES } from "node:http";
import { CheckError, type CheckFinding } from "../../checks/check.ts";
import { KEPT_CHARACTERS, KeptOutput } from "../../checks/kept-output.ts";
import { startStopwatch } from "../../core/clock.ts";
import { codeOf, DrillError } from "../../core/errors.ts";
import { formatBytes } from "../../core/units.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { placeholdersOf, portOf } from "../../spec/http-check.ts";
import { isOnPrivateNetwork } from "../../spec/services.ts";
import { captureFrom, headerLines, type ReadBody, readBody } from "./body.ts";
import { fill, redirected, requestOf } from "./request.ts";
import type { HttpAnswer, HttpRequest, HttpSession } from "./session.ts";

type HttpSpec = SpecOf<"http">;

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 10;
const LOGIN_PATH = /(^|[/_.-])(log|sign)[_-]?(in|on)([/_.-]|$)/i;
const PASSWORD_FIELD = /<input\b[^<>]{0,1000}\btype=["']?password/i;

interface Visit {
  answer: HttpAnswer;
  body: ReadBody;
  ms: number;
  /** A page that was asked for sent us to another. */
  wasSentElsewhere: boolean;
  /** That, or a form's answer, led to what looks like a login form. */
  wasSentToLogin: boolean;
}

/** The application's answer is not the one expected. The message holds nothing of a body or a URL's path. */
class BadAnswer extends Error {}

export function describeStatus(status: number): string {
  return `${status} ${STATUS_CODES[status] ?? ""}`.trim();
}

/** Why a request got no whole answer. Anything but a broken exchange is thrown on. */
export function describeBreak(error: unknown, url: URL): string {
  const code = codeOf(error);
  if (error instanceof DrillError || code === undefined) throw error;
  if (code === "ECONNREFUSED") return `nothing listens on port ${portOf(url)}`;
  if (code.startsWith("HPE_")) return `port ${portOf(url)} does not answer in HTTP`;
  return `the connection broke before the answer was whole (${code})`;
}

/** The drill's `http` checks, which share one session and what they capture. */
export class HttpProbes {
  private readonly captured = new Map<string, string>();
  /** The names that checks have tried to capture. */
  private readonly sought = new Set<string>();
  /** By check name, the requests that passed and that a browser would feel free to send again. */
  private readonly repeatable = new Map<string, { request: HttpRequest; wanted: string[] }>();

  constructor(
    private readonly session: HttpSession,
    private readonly hostnames: readonly string[],
    private readonly output: { folder: string; secrets: readonly string[] },
  ) {}

  async examine(spec: HttpSpec, signal: AbortSignal): Promise<CheckFinding> {
    const { request, wanted } = this.prepare(spec);
    const output = new KeptOutput("http", spec, this.output.secrets);
    let visit: Visit | undefined;
    try {
      visit = await this.visit(spec, request, wanted, signal);
      output.add(transcriptOf(visit));
      judge(spec, visit, wanted);
      this.capture(spec, visit);
      if (["GET", "HEAD"].includes(request.method)) this.repeatable.set(spec.name, { request, wanted });
      const counts = { bytes: visit.body.bytes, coldMs: visit.ms };
      return { examined: null, violations: 0, value: visit.answer.status, message: null, counts };
    } catch (error) {
      if (!(error instanceof BadAnswer)) throw error;
      const advice = visit ? `; ${output.advice.replace("what it printed", "the answer")}` : "";
      return { examined: null, violations: 1, value: visit?.answer.status, message: `${error.message}${advice}.` };
    } finally {
      await output.save(this.output.folder);
    }
  }

  /** How long the same answer takes once the application is warm. Null if it may not be asked for again, or differs. */
  async warmMs(spec: HttpSpec, signal: AbortSignal): Promise<number | null> {
    const earlier = this.repeatable.get(spec.name);
    if (!earlier) return null;
    try {
      const visit = await this.visit(spec, earlier.request, earlier.wanted, signal);
      judge(spec, visit, earlier.wanted);
      return visit.ms;
    } catch (error) {
      if (error instanceof BadAnswer || signal.aborted) return null;
      throw error;
    }
  }

  private prepare(spec: HttpSpec): { request: HttpRequest; wanted: string[] } {
    const lacking = placeholdersOf(spec).find((name) => this.sought.has(name) && !this.captured.has(name));
    const captured = new Map(this.captured);
    for (const name of Object.keys(spec.capture)) {
      this.sought.add(name);
      this.captured.delete(name);
    }
    if (lacking) throw new CheckError(`It needs {{${lacking}}}, which an earlier check failed to capture.`);
    try {
      const wanted = [spec.expect.contains ?? []].flat().map((text) => fill(text, captured));
      return { request: requestOf(spec, captured), wanted };
    } catch (error) {
      if (codeOf(error) !== "ERR_INVALID_URL") throw error;
      throw new CheckError("With what was captured put in, its url is not a URL.");
    }
  }

  /** Follows redirects as a browser does, unless one is what the check expects. */
  private async visit(spec: HttpSpec, first: HttpRequest, wanted: string[], signal: AbortSignal): Promise<Visit> {
    const clock = startStopwatch();
    for (let request = first, hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const { answer, body } = await this.exchange(request, wanted, signal);
      const { status, headers } = answer;
      const isFinal = !REDIRECTS.includes(status) || [spec.expect.status].flat().includes(status);
      const next = !isFinal && headers.location !== undefined && URL.parse(headers.location, request.url.href);
      if (!next) {
        const page = ({ url }: HttpRequest): string => url.pathname.replace(/\/$/, "");
        const ms = clock();
        const asksForPage = ["GET", "HEAD"].includes(first.method);
        const wasSentElsewhere = asksForPage && page(request) !== page(first);
        const hasMoved = asksForPage ? wasSentElsewhere : request.method !== first.method;
        const wasSentToLogin = hasMoved && (LOGIN_PATH.test(page(request)) || PASSWORD_FIELD.test(String(body.head)));
        return { answer, body, ms, wasSentElsewhere, wasSentToLogin };
      }
      request = redirected(request, status, ownOrigin(request, next));
    }
    throw new BadAnswer(`It was redirected more than ${MOST_REDIRECTS} times`);
  }

  private async exchange(
    request: HttpRequest,
    wanted: string[],
    signal: AbortSignal,
  ): Promise<Pick<Visit, "answer" | "body">> {
    const { url } = request;
    if (!/^https?:$/.test(url.protocol) || !isOnPrivateNetwork(url, this.hostnames))
      throw new BadAnswer(`It was redirected to ${url.hostname || url.protocol}, which is not on the private network`);
    try {
      const answer = await this.session.send(request, signal);
      return { answer, body: await readBody(answer.body, wanted) };
    } catch (error) {
      if (signal.aborted) throw new CheckError("It was stopped.");
      throw new BadAnswer(`It got no answer: ${describeBreak(error, url)}`);
    }
  }

  private capture({ capture }: HttpSpec, { answer, body }: Visit): void {
    for (const [name, pattern] of Object.entries(capture)) {
      const value = captureFrom(answer, body, pattern);
      if (value === undefined) throw new BadAnswer(`Nothing in its answer matches the pattern for {{${name}}}`);
      this.captured.set(name, value);
    }
  }
}

/** An application that was given production's name in a Host header redirects to that name, and means itself. */
function ownOrigin({ url, headers }: HttpRequest, next: URL): URL {
  return next.host === headers.host ? new URL(url.origin + next.pathname + next.search) : next;
}

function judge({ expect, capture }: HttpSpec, visit: Visit, wanted: string[]): void {
  const { answer, body } = visit;
  const answered = `It answered ${describeStatus(answer.status)}`;
  const statuses = expect.status === undefined ? null : [expect.status].flat();
  if (statuses ? !statuses.includes(answer.status) : answer.status < 200 || answer.status > 299)
    throw new BadAnswer(`${answered}, not ${statuses?.join(" or ") ?? "2xx"}`);
  const missing = wanted.findIndex((text) => !body.found.has(text));
  const after = visit.wasSentElsewhere || visit.wasSentToLogin ? " after a redirect" : "";
  if (missing >= 0) {
    const text = JSON.stringify([expect.contains].flat()[missing]);
    throw new BadAnswer(`${answered}${after}, but its ${formatBytes(body.bytes)} do not contain ${text}`);
  }
  if (wanted.length > 0 || Object.keys(capture).length > 0) return;
  // A login form answers 200 too, so no status shows that the user was served.
  if (visit.wasSentToLogin)
    throw new BadAnswer(
      "It was redirected to what looks like a login form. If that is right, say what to expect with contains, or with a status such as 302",
    );
  if (visit.wasSentElsewhere && !statuses)
    throw new BadAnswer(
      "It was redirected to another page. If that is right, say what to expect with contains or a status",
    );
}

function transcriptOf({ answer, body }: Visit): string {
  const headers = headerLines(answer).map((line) => line.replace(/^(set-cookie: [^=]*=)[^;]*/, "$1***"));
  const top = [describeStatus(answer.status), ...headers].join("\n");
  const text = body.head.includes(0) ? `(${formatBytes(body.bytes)} of binary data)` : String(body.head);
  return `${`${top}\n\n${text}`.slice(0, KEPT_CHARACTERS - 1)}\n`;
}
