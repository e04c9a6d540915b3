import * as z from "zod";
import type { CheckSpec } from "./checks.ts";
import { path, text, timeLimit } from "./fields.ts";
import { parseHttpUrl, placeholdersOf, portOf } from "./http-check.ts";
import { type CommandLine, commandLine, programKeys } from "./program.ts";

export const DATABASE_PORT = 5432;
export const MAIL_PORT = 2525;

const HOSTNAME = /^[a-z\d_]([\w-]*[a-z\d])?(\.[a-z\d_]([\w-]*[a-z\d])?)*$/i;
const LOOPBACK = /^((.+\.)?localhost|127(\.\d+){3}|\[::1\]|0\.0\.0\.0)$/;

export type Readiness = { url: string; port: number } | { port: number } | { command: CommandLine };

const isPort = (port: number): boolean => Number.isInteger(port) && port >= 1 && port <= 65_535;
const oneLine = text.regex(/^[^\p{Cc}]*$/u, "must be one line of text");

const ready = z.union([z.number(), commandLine]).transform((written, context): Readiness => {
  if (Array.isArray(written)) return { command: written };
  // No command looks like `cache:6379` or `localhost:8080/health`.
  const value = String(written).replace(/^(?=[\w.-]+:\d+\/\S*$)/, "http://");
  if (/^\w+:\/\//.test(value)) {
    const url = parseHttpUrl(value);
    if (!url) context.addIssue("must be an http or https URL, a port or a command");
    return url ? { url: value, port: portOf(url) } : z.NEVER;
  }
  const digits = typeof written === "number" ? value : /^(?:[\w.-]*:)?(\d+)$/.exec(value)?.[1];
  if (digits === undefined) return { command: value };
  if (!isPort(Number(digits))) context.addIssue("a port must be between 1 and 65535");
  return { port: Number(digits) };
});

const host = text.transform((written, context) => {
  const [, name = "", port] = /^(.*?)(?::(\d+))?$/s.exec(written) ?? [];
  if (!isHostname(name) || (port !== undefined && !isPort(Number(port))))
    context.addIssue("must be a name such as db.internal or db.internal:6432, and not an IP address");
  return { name: name.toLowerCase(), port: port === undefined ? null : Number(port) };
});

export const serviceSchema = z
  .strictObject({
    name: oneLine.max(60),
    run: commandLine
      .optional()
      .describe("A shell command, or a program and its arguments; with an image, a list goes to its entrypoint"),
    ...programKeys,
    mounts: z.array(path).default([]).describe("This machine's paths, seen at their own place and never changed"),
    hosts: z.array(host).default([]).describe("Production's names that are to lead to the copy, such as db.internal"),
    role: oneLine.optional().describe("The only role that it may connect as; without one it cannot connect"),
    password: text.optional().describe("The role's password, which the copy then checks"),
    database: text.optional().describe("The drill's database unless set"),
    ready: ready.optional().describe("A URL that answers, a port that opens or a command that succeeds"),
    timeout: timeLimit.prefault("1m").describe("How long it may take to be ready"),
  })
  .refine(({ run, image }) => run ?? image, "give run, image or both")
  .refine(({ role, password }) => role || !password, { path: ["password"], message: "needs a role" });
export type ServiceSpec = z.output<typeof serviceSchema>;

function isHostname(name: string): boolean {
  return HOSTNAME.test(name) && !/^[\d.]+$/.test(name);
}

/** The names, besides localhost, that lead to the private network's loopback. */
export function hostnamesOf(services: readonly ServiceSpec[]): string[] {
  const names = services.flatMap(({ name, hosts }) => [name.toLowerCase(), ...hosts.map((each) => each.name)]);
  return [...new Set(names)].filter(isHostname);
}

export function isOnPrivateNetwork({ hostname }: URL, hostnames: readonly string[]): boolean {
  return LOOPBACK.test(hostname) || hostnames.includes(hostname);
}

export function readyPortOf({ ready }: ServiceSpec): number | undefined {
  return ready && "port" in ready ? ready.port : undefined;
}

/** The rules that span the services and the checks that probe them. */
export function checkServices(
  { services, checks }: { services: ServiceSpec[]; checks: CheckSpec[] },
  context: z.RefinementCtx,
): void {
  const complain = (message: string, ...at: PropertyKey[]): void =>
    context.addIssue({ code: "custom", message, path: at });
  const hostnames = hostnamesOf(services);
  const requirePrivate = (written: string, ...at: PropertyKey[]): void => {
    const url = parseHttpUrl(written);
    if (!url) complain("must be an http or https URL", ...at);
    else if (!isOnPrivateNetwork(url, hostnames))
      complain(
        `${url.hostname} is not on the private network; use localhost, a service's name or one of its hosts`,
        ...at,
      );
  };
  services.forEach((service, index) => {
    const { name, ready } = service;
    const port = readyPortOf(service);
    if (services.findIndex((each) => each.name === name) < index)
      complain(`two services are named "${name}"`, "services", index, "name");
    if (ready && "url" in ready) requirePrivate(ready.url, "services", index, "ready");
    if (port === DATABASE_PORT || port === MAIL_PORT)
      complain(`port ${port} is the ${port === MAIL_PORT ? "mail sink" : "copy"}'s`, "services", index, "ready");
  });

  const captures = checks.some((check) => check.type === "http" && Object.keys(check.capture).length > 0);
  const captured = new Map<string, CheckSpec>();
  checks.forEach((check, index) => {
    if (check.type !== "http") return;
    if (services.length === 0) complain("an http check needs the drill's services", "checks", index, "type");
    else requirePrivate(check.url, "checks", index, "url");
    if (check.body !== undefined && check.form) complain("give body or form, not both", "checks", index, "form");
    for (const name of captures ? placeholdersOf(check) : []) {
      const source = captured.get(name);
      if (!source) complain(`no earlier check captures {{${name}}}`, "checks", index);
      else if (source.at && !check.at) complain(`{{${name}}} is captured only at latest`, "checks", index);
    }
    for (const name of Object.keys(check.capture)) captured.set(name, check);
  });
}
