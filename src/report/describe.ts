import type { Report } from "../result/report.ts";
import type { Document } from "./document.ts";
import { figuresOf } from "./sections/figures.ts";
import { assumptionsSection, checksSection, outboundSection } from "./sections/findings.ts";
import { recordSection, recoverySection, termsSection } from "./sections/record.ts";
import { pathSection, timelineSection } from "./sections/timeline.ts";
import { statusOf } from "./sections/verdict.ts";
import { formatInstant } from "./words.ts";

export const KINDS: Record<Report["kind"], string> = {
  drill: "Restore drill",
  tabletop: "Tabletop exercise",
  restore: "Restore",
  bisect: "Bisect",
  salvage: "Salvage",
};

const SECTIONS = [
  pathSection,
  timelineSection,
  recoverySection,
  checksSection,
  outboundSection,
  assumptionsSection,
  recordSection,
  termsSection,
];

export function describeReport(report: Report): Document {
  return {
    kind: KINDS[report.kind],
    title: report.drill,
    subtitle: `${formatInstant(report.startedAt)}, run ${report.runId}`,
    status: statusOf(report),
    figures: figuresOf(report),
    sections: SECTIONS.map((section) => section(report)),
  };
}
