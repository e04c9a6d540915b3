import { escapeTerminal } from "../../report/escape.ts";
import type { BrowserPort } from "../../services/ports.ts";

/** Lines that tell a person where the application on a copy is. */
export function browserLines(ports: readonly BrowserPort[] = []): string[] {
  if (ports.length === 0) return [];
  const lines = ports.map(({ label, url }) => escapeTerminal(`  ${url}  ${label}`));
  return ["To open the application, which still reaches nothing:", ...lines];
}
