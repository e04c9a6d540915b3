import type { Assumption } from "../../result/report.ts";

/** Says which backups a catalogue does not list, so that none is passed over silently. */
export function describeLeftOut(id: string, labels: readonly string[], why: string): Assumption[] {
  return labels.length > 0 ? [{ id, text: `Left out, because ${why}: ${labels.toSorted().join(", ")}.` }] : [];
}
