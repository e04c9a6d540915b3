import type { CheckResult } from "../result/check.ts";
import type { Report } from "../result/report.ts";
import { beliefsSection, findingsSection, limitsSection } from "./assumptions/sections.ts";
import type { Document } from "./document.ts";
import { figuresOf } from "./sections/figures.ts";
import { checksSection, outboundSection } from "./sections/findings.ts";
import { gameDaySection } from "./sections/game-day.ts";
import { culpritSection, extractSection, salvageFigures, salvageSections } from "./sections/incident.ts";
import { projectionSection } from "./sections/projection.ts";
import { recordSection, recoverySection, subjectOf, termsSection } from "./sections/record.ts";
import { servicesSection } from "./sections/services.ts";
import { pathSection, timelineSection } from "./sections/timeline.ts";
import { statusOf } from "./sections/verdict.ts";
import { recoverableSection, windowSections } from "./window/section.ts";
import { formatInstant } from "./words.ts";

export const KINDS: Record<Report["kind"], string> = {
  drill: "Restore drill",
  tabletop: "Tabletop exercise",
  restore: "Restore",
  bisect: "Bisect",
  salvage: "Salvage",
  extract: "Extract",
};

export function describeReport(report: Report): Document {
  return {
    kind: KINDS[report.kind],
    title: report.drill,
    subtitle: `${formatInstant(report.startedAt)}, run ${report.runId}`,
    status: statusOf(report),
    subject: subjectOf(report),
    ...(["bisect", "salvage", "extract"].includes(report.kind) ? investigation(report) : recovery(report)),
  };
}

function recovery(report: Report): Pick<Document, "figures" | "sections"> {
  const sections =
    report.kind === "tabletop"
      ? [pathSection, timelineSection, beliefsSection, recordSection, termsSection]
      : [
          findingsSection,
          windowSections,
          gameDaySection,
          pathSection,
          timelineSection,
          projectionSection,
          recoverySection,
          recoverableSection,
          checksSection,
          servicesSection,
          outboundSection,
          limitsSection,
          recordSection,
          termsSection,
        ];
  return { figures: figuresOf(report), sections: sections.flatMap((section) => section(report)) };
}

/** These answer a question about the past, and their running time is no RTO. */
function investigation(report: Report): Pick<Document, "figures" | "sections"> {
  // Salvage gives the damaged tables the integrity checks before its patch, so it is misleading to call those skipped.
  const isShown = ({ status, type }: CheckResult): boolean =>
    status !== "skipped" || (report.kind === "salvage" && !report.failure && type !== "integrity");
  const ran = { ...report, checks: report.checks.filter(isShown) };
  const sections = [
    findingsSection,
    culpritSection,
    salvageSections,
    extractSection,
    checksSection,
    limitsSection,
    recordSection,
  ];
  return {
    figures: report.salvage ? salvageFigures(report.salvage) : [],
    sections: sections.flatMap((section) => section(ran)),
  };
}
