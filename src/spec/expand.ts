import { hideValue, looksSecret } from "../core/secrets.ts";
import type { KeyProblem } from "./explain.ts";
import { VERBATIM_KEYS } from "./fields.ts";

const MAX_DEPTH = 20;
/** A service's `ready` that is a URL or a port. Any other is a command. */
const READY_ADDRESS = /^(https?:\/\/|[\w.-]*:\S+$|\$\{\w+\}$)/;

function isVerbatim(key: string, value: unknown, [section, ...rest]: PropertyKey[]): boolean {
  if (section === "services" && rest.length === 1 && key === "ready") return !READY_ADDRESS.test(String(value));
  // What an http check sends may have fields of any name.
  return VERBATIM_KEYS.has(key) && !(section === "checks" && rest.length > 1);
}

/** Replaces `${VAR}` in every string but SQL and commands. `$${` is a literal `${`. */
export function expandVariables(written: unknown, env: NodeJS.ProcessEnv): { value: unknown; problems: KeyProblem[] } {
  const problems: KeyProblem[] = [];

  function expandText(text: string, at: PropertyKey[]): string {
    return text.replace(/\$\$\{|\$\{([^{}]*)\}/g, (whole, name: string | undefined) => {
      if (name === undefined) return "${";
      const value = Object.hasOwn(env, name) ? env[name] : undefined;
      if (value === undefined) problems.push({ at, message: `the environment variable ${name} is not set` });
      else if (looksSecret(name, value)) hideValue(value, whole);
      return value ?? whole;
    });
  }

  function expand(value: unknown, at: PropertyKey[]): unknown {
    if (typeof value === "string") return expandText(value, at);
    if (typeof value !== "object" || value === null) return value;
    if (at.length >= MAX_DEPTH) {
      problems.push({ at: [], message: `it is nested deeper than the limit of ${MAX_DEPTH} levels` });
      return null;
    }
    if (Array.isArray(value)) return value.map((item, index) => expand(item, [...at, index]));
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, isVerbatim(key, item, at) ? item : expand(item, [...at, key])]),
    );
  }

  return { value: expand(written, []), problems };
}
