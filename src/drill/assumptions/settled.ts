import { assumes } from "../../result/assumptions.ts";
import type { Report } from "../../result/report.ts";
import type { DrillSpec } from "../../spec/drill.ts";

/** Faults that are mended in production or its backup job. An older point keeps them for as long as it is retained. */
const MENDED_IN_PRODUCTION = [
  ...["no-checksums", "unverified", "limits-raised", "settings-hazardous", "unlogged-tables", "invalid-indexes"],
  ...["sequences-behind", "unvalidated-constraints", "unchecked-databases"],
  ...["prepared-transactions", "locked-relations", "row-security", "roles-created", "database-created"],
  ...["load-repeated", "line-ends", "two-scripts"],
];

/** Marks the findings whose advice the drill file, or another target of the same run, shows to have been followed. */
export function withSettledFindings(reports: readonly Report[], drill: Pick<DrillSpec, "timeline">): Report[] {
  const reasons = whySettled(reports, drill);
  return reports.map((report) => ({
    ...report,
    assumptions: report.assumptions.map((each) => {
      const settled = reasons.get(each.id);
      return settled ? { ...each, settled } : each;
    }),
  }));
}

/** By id. A target that did not recover settles nothing, since it may not have got as far as the finding. */
function whySettled(reports: readonly Report[], { timeline }: Pick<DrillSpec, "timeline">): Map<string, string> {
  const recovered = reports.filter(({ failure }) => !failure);
  const [latest, worst] = ["latest", "worst"].map((name) =>
    recovered.find(({ target }) => target.requested.toLowerCase() === name),
  );
  const projected = recovered.find(({ projection }) => projection?.atSize);
  const reasons = new Map<string, string>();

  if (worst && worst.rto.measuredMs !== null) reasons.set("worst-unprojected", "This run timed the target worst.");
  if (worst?.rto.objective?.status === "met")
    reasons.set("replay-barely-keeps-up", "The target worst of this run met the RTO objective all the same.");
  // A target that shared its restore is not held against production's size.
  if (latest && !assumes(latest, "size-unprojected", "stepped"))
    reasons.set("size-unprojected", "This run's recovery to latest was of about that size.");
  if (projected)
    reasons.set("size-unprojected", `This run's report for ${projected.target.requested} has that projection.`);
  if (latest && !assumes(latest, "no-probes")) reasons.set("no-probes", "This run probed them at latest.");
  for (const id of MENDED_IN_PRODUCTION)
    if (latest && !assumes(latest, id)) reasons.set(id, "That is no longer so at latest, as this run shows.");
  if (timeline !== undefined)
    for (const id of ["other-timelines", "abandoned-timeline"])
      reasons.set(id, `The drill file says that timeline ${timeline} is production's.`);
  return reasons;
}
