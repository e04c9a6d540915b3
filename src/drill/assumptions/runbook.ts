import { basename } from "node:path";
import { HUMAN_PHASES, PHASES, type PhaseName } from "../../core/phases.ts";
import { formatDuration, nameSome } from "../../core/units.ts";
import { type GameDay, stepsThatEnded } from "../../result/game-day.ts";
import type { Assumption, Phase } from "../../result/report.ts";
import { estimatesOf } from "../../spec/runbook.ts";
import type { RunbookStep } from "../../spec/runbook-steps.ts";
import type { Drill } from "../file/schema.ts";

const MAX_NAMED = 5;

/**
 * What the runbook leaves unsaid, and where its estimates do not reach the recovery time. `isTimed` marks the
 * steps whose time this run measured.
 */
export function runbookAssumptions(
  { runbook, tabletop }: Drill,
  isTimed: (step: RunbookStep) => boolean = () => false,
): Assumption[] {
  if (!runbook) return [];
  const name = `The runbook ${basename(runbook.path)}`;
  const { missing, steps } = runbook;
  const about = (id: string, gap: string, lacks: (step: RunbookStep) => boolean): Assumption[] => {
    const titles = steps.filter(lacks).map(({ title }) => `"${title}"`);
    return titles.length > 0 ? [{ id, text: `${name} ${gap}: ${nameSome(titles, MAX_NAMED)}.` }] : [];
  };
  const estimates = estimatesOf(runbook);
  // The RTO uses neither figure for a phase that was timed, except the wait for a server.
  const isDeclared = (phase: PhaseName): boolean =>
    phase === "provision" || steps.some((step) => step.phase === phase && !isTimed(step));
  const undercut = PHASES.filter((phase) => (estimates[phase] ?? 0) > (tabletop.phases[phase] ?? 0)).filter(isDeclared);
  return [
    ...missing.map((section) => ({
      id: `runbook-missing-${section.toLowerCase().replaceAll(" ", "-")}`,
      text: `${name} is missing its "${section}" section. Add it.`,
    })),
    ...about("runbook-no-owner", "names no owner for", ({ owner }) => owner === null),
    ...about(
      "runbook-no-estimate",
      "gives no estimate for these steps, so the RTO leaves them out",
      (step) => step.estimateMs === null && !isTimed(step),
    ),
    ...about(
      "runbook-no-phase",
      "gives no phase for these steps, so the RTO leaves out their estimates",
      ({ phase, estimateMs }) => !phase && estimateMs !== null,
    ),
    ...undercut.map((phase) => ({
      id: `runbook-longer-${phase}`,
      text: `${name} needs ${formatDuration(estimates[phase] ?? 0)} for ${phase}, but the RTO uses the ${formatDuration(tabletop.phases[phase] ?? 0)} in tabletop.phases. Correct one of the two.`,
    })),
  ];
}

/** A real run times the machine's phases that it reached, and the steps that people did in a game day. */
export function timedBy(phases: readonly Phase[], gameDay: GameDay | undefined): (step: RunbookStep) => boolean {
  const machine = phases.filter(({ name, basis }) => basis === "measured" && !HUMAN_PHASES.includes(name));
  const done = stepsThatEnded(gameDay, "done");
  return ({ phase, title }) =>
    machine.some(({ name }) => name === phase) ||
    done.some((each) => each.phase === phase && title.replace(/\.$/, "") === each.title);
}
