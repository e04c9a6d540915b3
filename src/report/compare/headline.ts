import { formatBytes, formatDuration } from "../../core/units.ts";
import { assumes } from "../../result/assumptions.ts";
import type { Report } from "../../result/report.ts";
import type { Document } from "../document.ts";
import { rangeOf } from "../sections/projection.ts";
import { statusOf } from "../sections/verdict.ts";
import { joined } from "../words.ts";
import type { RunComparison } from "./comparison.ts";
import { DECISIVE } from "./mismatches.ts";
import { believedSize, isTabletopAgainstReal } from "./sides.ts";

type Status = Document["status"];

/** How the two differ comes before anything that their times seem to show. */
export function headlineOf(comparison: RunComparison, a: Report, b: Report): Status {
  const { mismatches, projected } = comparison;
  const difference = mismatches[0]?.text;
  if (b.failure) {
    const { label, tone } = statusOf(b);
    const failed = `The ${isTabletopAgainstReal(a, b) ? "real" : "second"} run did not pass.`;
    return { label, tone, summary: joined([failed, b.failure.message, difference], " ") };
  }
  const overrun = overrunStatus(comparison, a);
  const limitMs = (b.rto.objective ?? a.rto.objective)?.limitMs;
  const isProjectedOver = projected !== null && projected.lowMs > (limitMs ?? Number.POSITIVE_INFINITY);
  const projection =
    projected &&
    `At that run's rates, recovering ${formatBytes(projected.baseBytes)} from the worst point would take ${rangeOf(projected, limitMs).text}.`;
  if (mismatches.some(({ id }) => DECISIVE.includes(id))) {
    const evenSo = overrun && `Even so, ${overrun.label.replace("The", "the")}. ${overrun.summary}`;
    return {
      label: "Not comparable",
      tone: isProjectedOver || overrun?.tone === "bad" ? "bad" : "warn",
      summary: joined([difference, projection, evenSo], " "),
      hint: projected ? undefined : howToProject(comparison, a, b),
    };
  }
  const status = overrun ?? statusWithoutOverrun(comparison);
  const isWarned = projected !== null && projected.highMs > (limitMs ?? Number.POSITIVE_INFINITY);
  return {
    ...status,
    tone: isWarned && status.tone === "muted" ? "warn" : status.tone,
    summary: joined([difference, status.summary, isWarned && projection, tallyOf(comparison)], " "),
  };
}

function overrunStatus({ overrun, phases }: RunComparison, a: Report): Status | null {
  const phase = phases.find(({ name }) => name === overrun?.phase);
  if (!overrun || !phase) return null;
  const against =
    phase.a.ms === null
      ? `which the ${a.kind === "tabletop" ? "tabletop" : "first report"} did not count`
      : `against ${formatDuration(phase.a.ms)}`;
  return {
    label: `The ${phase.name} phase ${overrun.blewBudget ? "blew the budget" : "overran most"}`,
    tone: overrun.blewBudget ? "bad" : "warn",
    summary: `It ${phase.b.basis === "measured" ? "took" : "is declared at"} ${formatDuration(phase.b.ms ?? 0)}, ${against}.`,
  };
}

function statusWithoutOverrun({ a, phases, assumptions, mismatches }: RunComparison): Status {
  const tone = assumptions.some(({ status }) => status === "refuted") ? "warn" : "muted";
  if (phases.every(({ ratio }) => ratio === null)) return { label: "No phase could be compared", tone, summary: "" };
  const isPartial =
    a.kind === "tabletop"
      ? phases.some((phase) => phase.a.ms && phase.ratio === null)
      : mismatches.some(({ shortens }) => shortens.length > 0);
  return isPartial
    ? { label: "Only partly compared", tone, summary: "The phases that could be compared did not overrun." }
    : { label: "No phase overran", tone, summary: "" };
}

function howToProject({ mismatches }: RunComparison, paper: Report, real: Report): string | undefined {
  const size = isTabletopAgainstReal(paper, real) && believedSize(paper);
  if (!size || !mismatches.some(({ id }) => id === "smaller")) return undefined;
  return assumes(real, "size-unprojected")
    ? `The real run was too small to project a time for ${formatBytes(size)}. Drill production's own backup, or a larger one.`
    : `Drill production's own backup. Or set tabletop.size: ${formatBytes(size)} in the drill file, and a large enough drill will project the time.`;
}

function tallyOf({ assumptions }: RunComparison): string {
  const outcomes = ["refuted", "confirmed", "lifted", "untested"].map((wanted) => {
    const n = assumptions.filter(({ status }) => status === wanted).length;
    return n > 0 && `${n} ${wanted}`;
  });
  return outcomes.some(Boolean) ? `Assumptions: ${joined(outcomes)}.` : "";
}
