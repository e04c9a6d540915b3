import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, vi } from "vitest";
import { TOO_FAR } from "../../../src/result/window.ts";
import { sampleReport } from "../../report/sample.ts";
import { sampleWindow } from "../../report/window/sample.ts";
import { FAILED, lacks, receiver, test } from "../../support/desk.ts";
import { loopbackProxy } from "../../support/http-proxy.ts";
import { waitFor } from "../../support/programs.ts";
import { freePort } from "../../support/s3.ts";

const CANCELLED = { verdict: "cancelled", failure: { code: "cancelled", message: "Interrupted.", hint: "" } };
const LOOK = { rehearsal: { asWritten: false, targets: 1, expectEveryMs: 1 } };
const UNTIMED = { ...FAILED, rto: { ...sampleReport().rto, measuredMs: null, totalMs: null } };
const ALERTS = join(import.meta.dirname, "../../../deploy/alerts");

describe("notifications", () => {
  test("are retried under one idempotency key, which the next run does not share", async ({ desk }) => {
    const { url, requests } = await receiver(503, "drop", 429);
    const keys = { notify: [{ type: "webhook", url: `${url}/hook`, headers: { Authorization: "Bearer abc" } }] };
    const checks = [{ ...sampleReport().checks[0], samples: ["id=4711"] }];
    const [{ report, folder }] = await desk.record({ keys, outcomes: [{ checks }, FAILED] });
    await desk.record({ keys });
    const sent = requests.map(({ headers }) => headers["idempotency-key"]);
    expect(sent).toEqual([...Array(4).fill(`${report.runId}-1`), expect.not.stringContaining(report.runId)]);
    expect(requests[3]).toMatchObject({ body: requests[0].body, headers: { authorization: "Bearer abc" } });
    expect(JSON.parse(requests[3].body)).toMatchObject({
      verdict: "failed",
      reports: [{ verdict: "passed", evidence: folder }, { failure: { code: "wal-gap" } }],
    });
    expect(requests[3].body).not.toContain("id=4711");
    expect(desk.warnings).toEqual([]);
  });

  test.for([
    [[404], 1],
    [[302], 1],
    [Array(9).fill(500), 5],
  ])("that fail with %j are reported without their URL, and stop nothing", async ([statuses, tries], { desk }) => {
    const [broken, working] = [await receiver(...statuses), await receiver()];
    const notify = [broken, working].map(({ url }) => ({ type: "webhook", url: `${url}/hunter2` }));
    const [{ report }] = await desk.record({ keys: { notify } });
    expect(report.verdict).toBe("passed");
    expect([broken.requests.length, working.requests.length]).toEqual([tries, 1]);
    expect(desk.warnings).toEqual([
      `club: notification 1 (webhook) failed: ${new URL(broken.url).host}: it answered ${statuses[0]}`,
    ]);
  });

  test("are given up soon after an interruption", async ({ desk }) => {
    const { url, requests } = await receiver("hang");
    await desk.record({
      keys: { notify: [{ type: "slack", url }] },
      outcomes: [CANCELLED],
      signal: AbortSignal.abort(),
    });
    expect(requests).toHaveLength(1);
    expect(desk.warnings).toEqual([expect.stringContaining("did not accept it in time")]);
  });

  test("reach Slack only for trouble, with names as plain text", async ({ desk }) => {
    const { url, requests } = await receiver();
    const keys = { name: "<!channel> & co", notify: [{ type: "slack", url }] };
    await desk.record({ keys });
    await desk.record({ keys, outcomes: [FAILED] });
    expect(requests.map(({ body }) => JSON.parse(body).text)).toEqual([
      expect.stringContaining("&lt;!channel&gt; &amp; co (latest): Failed: wal-gap"),
    ]);
  });

  test("open one PagerDuty incident for a drill, which its next pass resolves", async ({ desk }) => {
    const { url, requests } = await receiver();
    const keys = { notify: [{ type: "pagerduty", routingKey: "hunter2", url }] };
    const [{ folder }] = await desk.record({ keys, outcomes: [FAILED] });
    for (const outcome of [CANCELLED, LOOK, {}]) await desk.record({ keys, outcomes: [outcome] });
    const same = { routing_key: "hunter2", dedup_key: "pgrehearse/club" };
    expect(requests.map(({ body }) => JSON.parse(body))).toMatchObject([
      {
        ...same,
        event_action: "trigger",
        payload: { severity: "critical", summary: expect.stringContaining("wal-gap") },
      },
      { ...same, event_action: "resolve" },
    ]);
    expect(await readFile(join(folder, "drill.yaml"), "utf8")).not.toContain("hunter2");
  });

  test("go through the proxy for their scheme, unless NO_PROXY names the host", async ({ desk }) => {
    const [proxy, { url, requests }] = [await loopbackProxy(), await receiver()];
    vi.stubEnv("HTTPS_PROXY", proxy.url.replace("//", "//me:hunter2@"));
    await desk.record({ keys: { notify: [{ type: "webhook", url: url.replace("http", "https") }] } });
    expect(proxy.seen).toMatchObject([{ method: "CONNECT", url: new URL(url).host }]);
    expect(desk.warnings).toEqual([expect.stringMatching(/: it answered 403$/)]);
    vi.stubEnv("HTTP_PROXY", proxy.url);
    for (const exempt of ["", "127.0.0.1"]) {
      vi.stubEnv("NO_PROXY", exempt);
      await desk.record({ keys: { notify: [{ type: "webhook", url }] } });
    }
    expect([proxy.seen.length, requests.length]).toEqual([2, 2]);
  });

  test("feed the dead man's switch only when a real drill passed at every target", async ({ desk }) => {
    const { url, requests } = await receiver();
    const keys = {
      notify: [{ type: "heartbeat", url: `${url.replace("//", "//me:p%40ss@")}/ok`, failureUrl: `${url}/fail` }],
    };
    for (const outcomes of [[{ kind: "tabletop" }], [{}, FAILED], [{ verdict: "objective-missed" }], [{}]]) {
      await desk.record({ keys, outcomes });
    }
    expect(requests.map(({ url }) => url)).toEqual(["/fail", "/fail", "/ok"]);
    expect(requests[2].headers.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
  });
});

describe("metrics", () => {
  const scrape = async (dir) =>
    (await Promise.all((await readdir(dir)).map((name) => readFile(join(dir, name), "utf8")))).join("");

  test("in a textfile show the last real drill, and remember the last pass", async ({ desk }) => {
    const keys = { metrics: { textfileDir: "text/files" } };
    const [{ report }] = await desk.record({ keys });
    expect(await scrape(desk.path("text/files"))).toContain(
      `pgrehearse_rto_seconds{drill="club"} ${report.rto.totalMs / 1000}`,
    );
    await desk.record({ keys, outcomes: [UNTIMED] });
    for (const outcome of [CANCELLED, LOOK, { kind: "tabletop" }]) await desk.record({ keys, outcomes: [outcome] });
    const text = await scrape(desk.path("text/files"));
    expect(text).toContain('pgrehearse_verdict{drill="club",verdict="failed"} 1');
    expect(text).toContain(`last_success_timestamp_seconds{drill="club"} ${Date.parse(report.startedAt) / 1000}`);
    expect(text).not.toContain("pgrehearse_rto_seconds");
    expect(new Set(text.match(/\w+(?==")/g))).toEqual(new Set(["drill", "verdict", "phase", "status"]));
    expect((await stat(desk.path("text/files/pgrehearse-club.prom"))).mode & 0o777).toBe(0o644);
  });

  test("pass promtool, and are the ones that the tested alert rules read", async ({ desk, skip }) => {
    skip(await lacks("promtool"), "promtool is not installed");
    const { rto, rpo } = sampleReport();
    const objective = { limitMs: 1000, status: "met" };
    const outcomes = [{ rto: { ...rto, objective }, rpo: { ...rpo, ms: 5, objective }, window: sampleWindow() }];
    await desk.record({ keys: { name: 'a "b" \\c', metrics: { textfileDir: "text" } }, outcomes });
    const text = await scrape(desk.path("text"));
    await execa({ input: text })`promtool check metrics`;
    expect((await execa`promtool test rules ${ALERTS}.test.yml`).stdout).toContain("SUCCESS");
    for (const name of (await readFile(`${ALERTS}.yml`, "utf8")).match(/pgrehearse_\w+/g))
      expect(text).toContain(`${name}{`);
  });

  test("are put to a gateway under the drill's own group", async ({ desk }) => {
    const { url, requests } = await receiver(500);
    await desk.record({ keys: { name: "a/b", metrics: { pushgateway: `${url}/under/` } }, outcomes: [FAILED] });
    expect(requests.at(-1)).toMatchObject({ method: "PUT", url: "/under/metrics/job/pgrehearse/drill@base64/YS9i" });
    expect(desk.warnings).toEqual([]);
  });

  test("replace their predecessors in a real Pushgateway", async ({ desk, skip }) => {
    skip(await lacks("prometheus-pushgateway"), "prometheus-pushgateway is not installed");
    const address = `127.0.0.1:${await freePort()}`;
    const gateway = execa({
      reject: false,
    })`prometheus-pushgateway --web.listen-address=${address} --persistence.file=${desk.path("saved")}`;
    onTestFinished(() => void gateway.kill("SIGKILL"));
    await waitFor(
      () =>
        fetch(`http://${address}/-/ready`).then(
          ({ ok }) => ok,
          () => false,
        ),
      "the gateway",
    );
    const keys = { name: "клуб/eu", metrics: { pushgateway: `http://${address}` } };
    await desk.record({ keys });
    await desk.record({ keys, outcomes: [UNTIMED] });
    const text = await (await fetch(`http://${address}/metrics`)).text();
    expect(desk.warnings).toEqual([]);
    expect(text).toMatch(/^pgrehearse_passed{drill="клуб\/eu".*} 0$/m);
    expect(text).toContain("pgrehearse_last_success_timestamp_seconds{");
    expect(text).not.toContain("pgrehearse_rto_seconds");
  });
});

test("each kind of notification says why a missed window is no pass", async ({ desk }) => {
  const { url, requests } = await receiver();
  const notify = [
    { type: "slack", url },
    { type: "webhook", url },
    { type: "pagerduty", url, routingKey: "0123456789abcdef0123456789abcdef" },
  ];
  const parts = [
    [24, "unproved", { why: TOO_FAR }],
    [48, "proved"],
  ];
  const outcomes = [{ verdict: "objective-missed", window: sampleWindow(parts, { status: "missed" }) }];
  await desk.record({ keys: { notify }, outcomes });
  expect(requests).toHaveLength(3);
  for (const request of requests) expect(JSON.stringify(request)).toContain("reaches back only 2d");
});
