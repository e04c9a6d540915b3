import { formatDuration } from "../core/units.ts";
import { escapeTerminal } from "../report/escape.ts";
import { worstOf } from "../report/history/runs.ts";
import { statusOf } from "../report/sections/verdict.ts";
import { explainWindow } from "../report/window/gaps.ts";
import { joined } from "../report/words.ts";
import type { Report } from "../result/report.ts";
import { digestOf } from "../result/window.ts";
import type { Notification } from "../spec/publish.ts";
import { type HttpRequest, send } from "./http.ts";

/** A report, and where a person can find it. */
export interface AnnouncedReport {
  report: Report;
  evidence: string;
}

/** One message for a run, whatever its number of targets. `position` tells apart two that go to the same receiver. */
export async function notify(
  to: Notification,
  position: number,
  run: AnnouncedReport[],
  signal: AbortSignal,
): Promise<void> {
  const worst = worstOf(run.map(({ report }) => report));
  const request = requestFor(to, run, worst);
  if (!request) return;
  await send({ ...request, headers: { "idempotency-key": `${worst.runId}-${position}`, ...request.headers } }, signal);
}

function requestFor(to: Notification, run: AnnouncedReport[], worst: Report): HttpRequest | null {
  const passed = worst.verdict === "passed";
  if (to.type === "heartbeat") {
    const url = passed ? to.url : to.failureUrl;
    return url ? { method: "GET", url, headers: to.headers } : null;
  }
  if (to.type === "pagerduty") return pagerDutyEvent(to, run, worst);
  if (passed && to.on === "failure") return null;
  const { drill, runId, startedAt, verdict, runner } = worst;
  const body =
    to.type === "slack"
      ? { text: run.map(slackText).join("\n\n"), mrkdwn: false, unfurl_links: false }
      : { drill, runId, startedAt, verdict, host: runner.host, reports: run.map(digest) };
  const headers = { "content-type": "application/json", ...(to.type === "webhook" && to.headers) };
  return { method: "POST", url: to.url, headers, body: JSON.stringify(body) };
}

/** A drill has one incident at a time, which its next pass resolves. An interrupted run says nothing either way. */
function pagerDutyEvent(
  { url, routingKey }: Extract<Notification, { type: "pagerduty" }>,
  run: AnnouncedReport[],
  worst: Report,
): HttpRequest | null {
  const { drill, verdict, runner, startedAt } = worst;
  if (verdict === "cancelled") return null;
  const { label, summary } = statusOf(worst);
  const payload = {
    summary: escapeTerminal(`Restore drill ${drill}: ${label}. ${summary}`).slice(0, 1000),
    source: runner.host,
    severity: verdict === "failed" ? "critical" : "warning",
    timestamp: startedAt,
    component: drill,
    custom_details: { reports: run.map(digest) },
  };
  const action = verdict === "passed" ? { event_action: "resolve" } : { event_action: "trigger", payload };
  const body = JSON.stringify({ routing_key: routingKey, dedup_key: `pgrehearse/${drill}`, ...action });
  return { method: "POST", url, headers: { "content-type": "application/json" }, body };
}

/** Figures and names only: even the keys of offending rows stay in the report. */
function digest({ report, evidence }: AnnouncedReport): object {
  const { target, verdict, failure, rto, rpo } = report;
  const checks = report.checks.map(({ name, status, examined, violations }) => ({
    name,
    status,
    examined,
    violations,
  }));
  const window = report.window && { ...explainWindow(report.window), ...digestOf(report.window) };
  return { target, verdict, failure, rto, rpo, window, checks, evidence };
}

function slackText({ report, evidence }: AnnouncedReport): string {
  const { label, summary, hint } = statusOf(report);
  const { rto, rpo, window } = report;
  const lines = [
    `Restore drill ${report.drill} (${report.target.requested}): ${label}`,
    summary.slice(0, 1000),
    hint,
    joined([
      rto.totalMs !== null && `RTO ${formatDuration(rto.totalMs)}`,
      rpo.ms !== null && `RPO ${formatDuration(rpo.ms)}`,
      window && `window of ${formatDuration(window.objective.limitMs)} ${window.objective.status}`,
    ]),
    `Report: ${evidence}, from ${report.runner.host}`,
  ];
  const text = lines.flatMap((line) => (line ? escapeTerminal(line) : [])).join("\n");
  // These three are all that Slack reads as markup, and <!channel> would wake everyone.
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
