import { formatDuration } from "../../core/units.ts";
import { formatInstant } from "../../report/words.ts";
import { ACCEPTED_LOSS, applicable } from "../../result/assumptions.ts";
import type { Assumption, Report } from "../../result/report.ts";
import type { Drill } from "../file/schema.ts";

const WATCHED_TAIL =
  "If the newest WAL never reached the archive, or was deleted before any drill had replayed it, the only sign is a longer RPO.";

/** From the drill file, so that a run which never opens the ledger shows them too. */
export function aboutAcceptedLosses({ window }: Drill): Assumption[] {
  return window.accept.map(({ loss, reason }) => ({
    id: ACCEPTED_LOSS,
    text: `The drill file accepts the loss ${loss}: ${reason}`,
  }));
}

/** Replaces the limits that a report's window lifts with those that it leaves. */
export function withLimitsOfWindow(report: Report, { integrity, source }: Drill): Report {
  const { window } = report;
  if (!window || window.objective.status === "untested") return report;
  const { objective, readSince } = window;
  const isReadBefore = readSince !== null && Date.parse(readSince) < Date.parse(report.startedAt);
  const left = applicable({
    "window-checks":
      integrity === "off"
        ? "At the window's earlier points no check ran: integrity is off, and the drill's own checks describe today's schema."
        : "At the window's earlier points only the built-in checks ran, since the drill's own describe today's schema.",
    "window-rto": "Recovery to the window's other points was not timed.",
    "window-older": `Backups that the last ${formatDuration(objective.limitMs)} do not need were not tested.`,
    "window-rot":
      isReadBefore &&
      `Some of the window was last read on ${formatInstant(readSince)}. Rot since then shows when it is next read.`,
    "window-unwatched":
      source.type === "command" &&
      "A command source shows no sizes or times of its objects, so a changed one is noticed only when it is next read.",
    "window-dumps":
      source.type === "dump" && "Only the moments of the dumps can be recovered, not the times between them.",
  });
  const kept = report.assumptions
    .filter(({ id }) => id !== "other-backups")
    .map((each) => (each.id === "archive-tail" ? { ...each, text: WATCHED_TAIL } : each));
  return { ...report, assumptions: [...kept, ...left] };
}
