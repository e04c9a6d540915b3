import type { Screen } from "../../report/terminal-layout.ts";

/** Colour and wrapping are for terminals only; `hasColors` honours NO_COLOR and TERM=dumb. */
export function screenOf(stream: NodeJS.WriteStream): Screen {
  if (!stream.isTTY) return { color: false, width: Number.POSITIVE_INFINITY };
  return { color: stream.hasColors(), width: Math.min(stream.columns || 80, 120) };
}
