import { chmod, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { worstOf } from "../report/history/runs.ts";
import { renderMetrics, renderSuccessMetric } from "../report/metrics.ts";
import { folderName } from "../result/files.ts";
import type { Report } from "../result/report.ts";
import type { DrillSpec } from "../spec/drill.ts";

export interface MeasuredRun {
  reports: Report[];
  /** How many of the drill's mirrors did not pass their last run, this one's included. */
  failedMirrors: number;
}

/** Each group replaces its predecessor whole, so no figure of an earlier run lingers beside a later verdict. */
async function groupsOf(
  drill: DrillSpec,
  { reports, failedMirrors }: MeasuredRun,
): Promise<[job: string, text: string][]> {
  const worst = worstOf(reports);
  const groups: [string, string][] = [
    ["pgrehearse", await renderMetrics(reports, drill.metrics.expectEvery, failedMirrors)],
  ];
  if (worst.verdict === "passed") groups.push(["pgrehearse_success", await renderSuccessMetric(worst)]);
  return groups;
}

export async function writeTextfiles(dir: string, drill: DrillSpec, run: MeasuredRun): Promise<void> {
  // node_exporter runs as another user, and the figures are no secret.
  const firstMade = await mkdir(dir, { recursive: true });
  for (let made = dir; firstMade && made.startsWith(firstMade); made = dirname(made)) await chmod(made, 0o755);
  for (const [job, text] of await groupsOf(drill, run)) {
    await writeFileAtomic(join(dir, `${job}-${folderName(drill.name)}.prom`), text, { mode: 0o644 });
  }
}

export async function pushMetrics(
  gateway: string,
  drill: DrillSpec,
  run: MeasuredRun,
  signal: AbortSignal,
): Promise<void> {
  const { send } = await import("./http.ts");
  for (const [job, body] of await groupsOf(drill, run)) {
    const url = new URL(gateway);
    const group = `job/${job}/drill@base64/${Buffer.from(drill.name).toString("base64url")}`;
    url.pathname = `${url.pathname.replace(/\/+$/, "")}/metrics/${group}`;
    await send(
      { method: "PUT", url: url.href, headers: { "content-type": "text/plain; version=0.0.4" }, body },
      signal,
    );
  }
}
