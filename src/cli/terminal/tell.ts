import { redact } from "../../core/secrets.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { printAbove } from "./live-lines.ts";

/** One safe line on standard error. */
export function tell(text: string): void {
  printAbove(escapeTerminal(redact(text)));
}
