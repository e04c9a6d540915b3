import { Gauge, Registry } from "prom-client";
import { PHASES } from "../core/phases.ts";
import { checkResultSchema } from "../result/check.ts";
import { type Report, reportSchema } from "../result/report.ts";
import { type RecoveryWindow, timeByState } from "../result/window.ts";
import { measuredPhases, worstOf } from "./history/runs.ts";

type MetricSample = [value: number | null | undefined, labels?: Record<string, string>];
type MetricFamily = [name: string, help: string, ...samples: MetricSample[]];

/**
 * One run in Prometheus's text format; of several targets, the worst figure. Apart from the drill's name every
 * label has a fixed set of values, and what was not measured has no sample.
 */
export function renderMetrics(
  reports: readonly Report[],
  expectEveryMs: number,
  failedMirrors: number,
): Promise<string> {
  const { drill, verdict, startedAt, rto, rpo, window } = worstOf(reports);
  const most = (pick: (report: Report) => number | null | undefined, unit = 1): number | null => {
    const values = reports.flatMap((report) => pick(report) ?? []);
    return values.length > 0 ? Math.max(...values) / unit : null;
  };
  const seconds = (pick: (report: Report) => number | null | undefined): number | null => most(pick, 1000);
  const verdicts = reportSchema.shape.verdict.options.filter((one) => one !== "cancelled");
  const checks = reports.flatMap((report) => report.checks);

  return expose(drill, [
    ["last_run_timestamp_seconds", "When the last drill started.", [Date.parse(startedAt) / 1000]],
    ["expected_interval_seconds", "How often the drill should run.", [expectEveryMs / 1000]],
    ["passed", "1 if the last drill passed, else 0.", [Number(verdict === "passed")]],
    [
      "verdict",
      "1 for the verdict of the last drill, 0 for the others.",
      ...verdicts.map((one): MetricSample => [Number(one === verdict), { verdict: one }]),
    ],
    ["mirrors_unproven", "Mirrors whose last drill did not pass.", [failedMirrors]],
    ["rto_seconds", "Measured recovery plus the declared phases.", [seconds((report) => report.rto.totalMs)]],
    ["rto_measured_seconds", "Wall clock of the recovery.", [seconds((report) => report.rto.measuredMs)]],
    ["rto_objective_seconds", "The recovery time objective.", [seconds(() => rto.objective?.limitMs)]],
    ["rpo_seconds", "Age of the newest archived record.", [seconds((report) => report.rpo.ms)]],
    ["rpo_objective_seconds", "The recovery point objective.", [seconds(() => rpo.objective?.limitMs)]],
    [
      "phase_seconds",
      "Duration of each measured phase. Phases overlap.",
      ...PHASES.map((phase): MetricSample => [seconds((report) => measuredPhases(report)[phase]), { phase }]),
    ],
    [
      "checks",
      "Checks of the last drill, by status.",
      ...checkResultSchema.shape.status.options.map(
        (status): MetricSample => [checks.filter((check) => check.status === status).length, { status }],
      ),
    ],
    ["restored_bytes", "Size of the base backup once unpacked.", [most((report) => report.recovery?.restoredBytes)]],
    ["wal_bytes", "WAL replayed.", [most((report) => report.recovery?.walBytes)]],
    ...(window ? windowFamilies(window) : []),
  ]);
}

function windowFamilies({
  objective,
  spans,
  losses,
  provedFrom,
  readSince,
  durationMs,
}: RecoveryWindow): MetricFamily[] {
  const timestamp = (time: string | null): number | null => (time === null ? null : Date.parse(time) / 1000);
  const accepted = losses.filter((loss) => loss.accepted !== null).length;
  return [
    ["window_objective_seconds", "How far back every point must be proved.", [objective.limitMs / 1000]],
    ["window_met", "1 if the recovery window is proved, else 0.", [Number(objective.status === "met")]],
    [
      "window_seconds",
      "How much of the recovery window is in each state.",
      ...timeByState(spans).map(([state, ms]): MetricSample => [ms / 1000, { state }]),
    ],
    [
      "window_losses",
      "Losses in the recovery window.",
      [losses.length - accepted, { status: "open" }],
      [accepted, { status: "accepted" }],
    ],
    ["window_proved_from_timestamp_seconds", "Every later point is proved.", [timestamp(provedFrom)]],
    ["window_read_since_timestamp_seconds", "All that is proved has been read since.", [timestamp(readSince)]],
    ["window_work_seconds", "The last drill's work on the window, outside its RTO.", [durationMs / 1000]],
  ];
}

/** Kept apart from the rest, so that a failed run leaves it standing without anyone having to remember it. */
export function renderSuccessMetric({ drill, startedAt }: Report): Promise<string> {
  return expose(drill, [
    ["last_success_timestamp_seconds", "When the last drill that passed started.", [Date.parse(startedAt) / 1000]],
  ]);
}

function expose(drill: string, families: MetricFamily[]): Promise<string> {
  const registry = new Registry();
  for (const [name, help, ...samples] of families) {
    const known = samples.filter(([value]) => typeof value === "number");
    if (known.length === 0) continue;
    const labelNames = ["drill", ...Object.keys(known[0]?.[1] ?? {})];
    const gauge = new Gauge({ name: `pgrehearse_${name}`, help, labelNames, registers: [registry] });
    for (const [value, labels] of known) gauge.set({ drill, ...labels }, Number(value));
  }
  return registry.metrics();
}
