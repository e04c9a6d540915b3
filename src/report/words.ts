import { formatBytes, formatDuration } from "../core/units.ts";

/** `detect, decide and cutover`. */
export function listOf(words: readonly string[]): string {
  return joined([words.slice(0, -1).join(", "), words.at(-1)], " and ");
}

export function formatNumber(n: number): string {
  return n.toLocaleString("en-US");
}

/** Never rounds something to nothing, nor a part up to the whole. */
export function formatShare(share: number): string {
  if (share > 0 && share < 0.001) return "under 0.1%";
  return `${formatNumber(Math.floor(share * 1000 + 1e-9) / 10)}%`;
}

/** `2027-01-02 11:09:00 UTC`, with any fraction of a second if `exact`, so that it can be given back as a target. */
export function formatInstant(iso: string, exact = false): string {
  return iso.replace(/^(.{10})T(.{8})(\.\d+)?Z$/, exact ? "$1 $2$3 UTC" : "$1 $2 UTC");
}

export function formatTransfer(bytes: number, ms: number): string {
  return ms >= 1 && bytes > 0 ? `${formatBytes(bytes)} at ${formatBytes((bytes * 1000) / ms)}/s` : formatBytes(bytes);
}

export function formatOptionalDuration(ms: number | null | undefined): string {
  return ms === null || ms === undefined ? "" : formatDuration(ms);
}

/** Joins the parts that are present. */
export function joined(parts: readonly (string | false | null | undefined)[], separator = ", "): string {
  return parts.filter(Boolean).join(separator);
}
