import { parseAt, UsageError } from "../../core/errors.ts";
import { expandVariables } from "../../spec/expand.ts";
import { parseProductionUrl, spellsOutPassword } from "../../spec/production-url.ts";

const VARIABLE = "PRODUCTION_URL";
const USUAL_ROLE = "pgrehearse";

/** `init --production`, as the drill file will have it. */
export interface ProductionKey {
  /** With no password in it. */
  written: string;
  /** Set if the URL had one, and so must be supplied in this variable. */
  variable?: string;
  /** Undefined if it needs a variable that is not set here. */
  url?: string;
  role: string;
}

/** `given` is a URL, in which `${VAR}` may stand for any part or all. */
export function productionKeyFor(given: string, env: NodeJS.ProcessEnv = process.env): ProductionKey {
  const { value, problems } = expandVariables(given, env);
  const url = problems.length === 0 ? String(value) : undefined;
  const parsed = url === undefined ? undefined : parseAt("--production", () => parseProductionUrl(url, env));
  const role = parsed?.parameters.user ?? USUAL_ROLE;
  if (!spellsOutPassword(given)) return { written: given, url, role };
  if (url === undefined) throw new UsageError(`--production: ${problems[0]?.message}`);
  return { written: `\${${VARIABLE}}`, variable: VARIABLE, url, role };
}
