import type { Assumption } from "../../result/report.ts";

const MOST_NAMED = 10;

/** Says which backups a catalogue does not list, so that none is passed over silently. */
export function describeLeftOut(id: string, labels: readonly string[], why: string): Assumption[] {
  const rest = labels.length > MOST_NAMED ? ` and ${labels.length - MOST_NAMED} more` : "";
  return labels.length > 0
    ? [{ id, text: `Left out, because ${why}: ${labels.toSorted().slice(-MOST_NAMED).join(", ")}${rest}.` }]
    : [];
}
