import { lastByteOf } from "../../backup/catalogue.ts";
import { formatLsn } from "../../core/lsn.ts";
import { withScope } from "../../core/scope.ts";
import { redact } from "../../core/secrets.ts";
import { timeOrNull } from "../../core/time.ts";
import { count, formatBytes } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { withProductionsAnswer } from "../../drill/production/consult.ts";
import { readRepository } from "../../drill/stages/open.ts";
import { sourceInTurn } from "../../drill/turn.ts";
import { findMainFile } from "../../postgres/configuration.ts";
import type { DumpPlan } from "../../recovery/logical/plan.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import { describeCondition } from "../../recovery/physical/stop.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { describeWindowPlan, planWindow, type WindowPlan } from "./window.ts";

interface TargetPlan {
  requested: string;
  stopsAt: string;
  seed: number | null;
  backup: { label: string; kind: string; startLsn: string | null; endedBy: string | null; storedBytes: number | null };
  /** Both are null for a dump. */
  timeline: number | null;
  /** With a time as target, `last` is only the furthest that replay could go. */
  wal: { first: string; last: string; segments: number; exact: boolean } | null;
}

export interface DrillPlan {
  drill: string;
  source: { type: string; location: string };
  sandbox: { type: string; image: string | null };
  procedure: Drill["recovery"];
  integrity: Drill["integrity"];
  targets: TargetPlan[];
  checks: { name: string; type: string }[];
  /** Only a run of the drill as written proves it. */
  window?: WindowPlan;
  /** In the order that they would start. */
  services?: string[];
}

/** What a run would do, from the same planner. It reads the repository and restores nothing. */
export function dryRun(
  drill: Drill,
  { backup, signal, tell }: { backup?: string; signal: AbortSignal; tell?: (text: string) => void },
): Promise<{ plan: DrillPlan; text: string }> {
  return withScope(async (scope) => {
    if (drill.config) await findMainFile(drill.config);
    const inTurn = { ...drill, source: await sourceInTurn(drill, signal) };
    const asked = await withProductionsAnswer(inTurn, signal, (text) => tell?.(redact(text)));
    const listed = await readRepository(asked, scope, signal, { tell });
    const { source, recovery } = listed;
    const now = new Date();
    const targets: TargetPlan[] = [];
    for (const target of drill.targets) {
      const planned = await recovery.plan(target, { now, backup });
      targets.push("dump" in planned ? dumpPlanOf(planned) : planOf(planned));
    }
    const limitMs = drill.isAimed || backup !== undefined ? undefined : drill.objectives.window;
    const plan: DrillPlan = {
      drill: drill.name,
      source: { type: drill.source.type, location: redact(source.facts().location) },
      sandbox: { type: drill.sandbox.type, image: drill.sandbox.image ? redact(drill.sandbox.image) : null },
      procedure: drill.recovery,
      integrity: drill.integrity,
      targets,
      checks: drill.checks.map(({ name, type }) => ({ name, type })),
      window: limitMs === undefined ? undefined : await planWindow(asked, listed, { limitMs, signal, tell }),
      ...(drill.services.length > 0 && { services: drill.services.map(({ name }) => name) }),
    };
    return { plan, text: describe(plan) };
  });
}

function dumpPlanOf({ target: { requested }, dump, seed, resolved }: DumpPlan): TargetPlan {
  const backup = { label: dump.label, kind: dump.format, startLsn: null, endedBy: null, storedBytes: dump.storedBytes };
  return { requested, stopsAt: `the dump of ${resolved}`, seed, backup, timeline: null, wal: null };
}

function planOf({ target: { requested }, backup, route, until, seed }: ReplayPlan): TargetPlan {
  const { label, kind, startLsn, endedBy, storedBytes } = backup;
  const first = route.geometry.segmentAt(startLsn);
  const end = route.geometry.segmentAt(lastByteOf(backup));
  const last = "lsn" in until ? route.geometry.segmentAt(until.lsn - 1n) : route.firstAbsent(end + 1) - 1;
  return {
    requested,
    stopsAt: describeCondition(until),
    seed,
    backup: {
      label,
      kind,
      startLsn: formatLsn(startLsn),
      endedBy: timeOrNull(endedBy),
      storedBytes,
    },
    timeline: route.timeline,
    wal: {
      first: route.nameAt(first),
      last: route.nameAt(last),
      segments: last - first + 1,
      exact: "lsn" in until || until.kind === "end",
    },
  };
}

function describe({
  drill,
  source,
  sandbox,
  procedure,
  integrity,
  targets,
  checks,
  window,
  services,
}: DrillPlan): string {
  const lines = targets.flatMap(({ requested, stopsAt, seed, backup, timeline, wal }) => [
    `Target     ${requested}: stops at ${stopsAt}${seed === null ? "" : ` (seed ${seed})`}`,
    `  Backup   ${[backup.label, backup.kind, backup.endedBy && `ended by ${backup.endedBy}`, backup.storedBytes && formatBytes(backup.storedBytes)].filter(Boolean).join(", ")}`,
    ...(wal
      ? [
          `  WAL      ${wal.exact ? "" : "at most "}${count(wal.segments, "segment")} to timeline ${timeline}: ${wal.first} to ${wal.last}`,
        ]
      : []),
  ]);
  return [
    `Plan for ${drill}; nothing is restored.`,
    `Source     ${source.type}, ${source.location}`,
    ...lines,
    ...(window ? describeWindowPlan(window).map(escapeTerminal) : []),
    `Sandbox    ${sandbox.type}${sandbox.image ? `, ${sandbox.image}` : ""}`,
    `Recovery   ${procedure}`,
    `Integrity  ${integrity}`,
    `Checks     ${checks.map(({ name, type }) => `${name} (${type})`).join(", ") || "none"}`,
    ...(services ? [`Services   ${services.join(", ")}`] : []),
  ].join("\n");
}
