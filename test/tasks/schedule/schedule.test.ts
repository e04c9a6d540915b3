import { chmod, mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { describe, expect } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { cadenceOf, calendarEvent, cronExpression } from "../../../src/tasks/schedule/cadence.ts";
import { lacks, test } from "../../support/desk.ts";

const MODULES = join(import.meta.dirname, "../../../node_modules");
const AWKWARD = `it's 100% "$HOME" \\%h;.yaml`;
const SECRET = { notify: [{ type: "slack", url: "${SLACK_URL}" }] };

/** The Pod Security Standards' `restricted` level. Only fields that it allows, or has no rule on, may appear at all. */
function expectRestricted({ containers, volumes, securityContext, ...pod }) {
  expect(Object.keys(pod).sort()).toEqual([
    "automountServiceAccountToken",
    "restartPolicy",
    "terminationGracePeriodSeconds",
  ]);
  const confined = {
    runAsNonRoot: true,
    runAsUser: 10_001,
    runAsGroup: 10_001,
    seccompProfile: { type: "RuntimeDefault" },
  };
  expect(securityContext).toEqual({ ...confined, fsGroup: 10_001 });
  for (const { name: _, ...volume } of volumes)
    expect(Object.keys(volume).join()).toMatch(/^(configMap|secret|ephemeral)$/);
  for (const container of containers) {
    expect(container.ports).toBeUndefined();
    const unprivileged = {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      readOnlyRootFilesystem: true,
    };
    expect(container.securityContext).toEqual({ ...confined, ...unprivileged });
  }
}

describe("the cadence", () => {
  test.for([
    ["daily", "3:05", "5 3 * * *", "*-*-* 03:05:00 UTC"],
    ["8 hours", "23:30", "30 7,15,23 * * *", "*-*-* 07,15,23:30:00 UTC"],
    ["60m", "00:17", "17 * * * *", "*-*-* *:17:00 UTC"],
    ["7d", "04.00", "0 4 * * 0", "Sun *-*-* 04:00:00 UTC"],
  ])("%s at %s means the same to cron and systemd", ([every, at, cron, calendar]) => {
    const cadence = cadenceOf("club", every, at);
    expect([cronExpression(cadence), calendarEvent(cadence)]).toEqual([cron, calendar]);
  });

  test("is refused where cron would space runs unevenly", () => {
    for (const every of ["5h", "2d", "30m", "0h", "often"]) expect(() => cadenceOf("club", every)).toThrow("--every");
    expect(() => cadenceOf("club", "1d", "24:00")).toThrow("--at");
  });
});

describe("schedule", () => {
  test("refuses a bad drill file, and two drills of one name", async ({ desk }) => {
    const twins = [await desk.drillFile(), await desk.drillFile({}, "b.yaml")];
    expect(await desk.cli(["schedule", ...twins])).toMatchObject({ exitCode: 2, stdout: "" });
    const typo = await desk.cli(["schedule", await desk.drillFile({ objectivs: {} })]);
    expect(typo).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("objectives") });
  });

  test.for([
    ["a misspelt key", { objectivs: {} }, "objectives"],
    ["a misspelt key whose value is a variable", { uplaod: "${BUCKET}" }, "upload"],
    ["a fault beside a variable", { notify: [{ type: "slack", url: "${SLACK_URL}", on: "never" }] }, "never"],
    ["keys that exclude each other", { target: "latest", targets: ["worst"] }, "not both"],
    ["a bad production URL", { production: "db.example.com" }, "must be a URL"],
    ["a missing runbook", { runbook: "absent.md" }, "absent.md"],
    ["a missing signing key", { signingKey: "absent.pem" }, "absent.pem"],
    ["a missing configuration", { config: "absent" }, "config:"],
    ["a check's missing file", { checks: [{ name: "a", type: "command", run: "true", files: ["gone"] }] }, "gone"],
    ["a service's missing mount", { services: [{ name: "web", run: "true", mounts: ["gone"] }] }, "gone"],
    ["a history in the repository", { history: { dir: "b/history" } }, "lies in the repository"],
    ["a dump with a target in the WAL", { source: { type: "dump", path: "b" }, target: "xid:5" }, "no WAL"],
  ])("refuses %s, although a variable is not set", async ([, keys, words], { desk }) => {
    const outcome = await desk.cli(["schedule", await desk.drillFile({ ...SECRET, ...keys })]);
    expect(outcome).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining(words) });
  });

  test("takes on trust whatever a variable will supply", async ({ desk }) => {
    const drill = await desk.drillFile({
      ...SECRET,
      production: "${UNSET_A}",
      upload: "${UNSET_B}",
      signingKey: "${UNSET_C}/key.pem",
      integrity: "${UNSET_D}",
      targets: ["${UNSET_E}"],
      objectives: { rto: "${UNSET_F}" },
      services: [{ name: "web", run: "true", ready: "${UNSET_G}", mounts: ["${UNSET_H}"] }],
      checks: [
        { name: "home", type: "http", url: "${UNSET_I}/login" },
        { name: "gone", type: "erased", table: "t", column: "id", ledger: "${UNSET_J}" },
      ],
    });
    expect(await desk.cli(["schedule", drill])).toMatchObject({ exitCode: 0 });
  });

  test("takes a type that a variable will supply to be one that fits the keys beside it", async ({ desk }) => {
    const typed = {
      source: { type: "${UNSET_A}", path: "./backups" },
      targets: ["worst"],
      notify: [{ type: "${UNSET_B}", url: "${UNSET_C}" }],
    };
    const check = { name: "seats", type: "${UNSET_D}", table: "t", column: "at", maxAge: "1h" };
    const fitting = await desk.drillFile({ ...typed, checks: [check] });
    expect(await desk.cli(["schedule", fitting])).toMatchObject({ exitCode: 0 });
    const misspelt = await desk.drillFile({ ...typed, checks: [{ ...check, tabel: "t" }] });
    const refusal = await desk.cli(["schedule", misspelt]);
    expect(refusal).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('unknown key "tabel"') });
  });

  test("does not look here for a file that the pod will have", async ({ desk }) => {
    const drill = await desk.drillFile({ signingKey: "/secrets/key.pem" });
    expect((await desk.cli(["schedule", drill, "--format", "kubernetes", "--size", "1GB"])).exitCode).toBe(0);
  });

  test("writes units that systemd accepts, and names secrets without showing them", async ({ desk, skip }) => {
    skip(await lacks("systemd-analyze"), "systemd is not installed");
    const drill = await desk.drillFile({ name: "Клуб / EU", ...SECRET }, AWKWARD);
    const { stderr } = await desk.cli(["schedule", drill, "--every", "6h", "--out", "units"], {
      SLACK_URL: "https://h/hunter2",
    });
    const units = (await readdir(desk.path("units"))).map((name) => desk.path("units", name));
    for (const unit of units) await chmod(unit, 0o644);
    const { all } = await execa("systemd-analyze", ["verify", ...units], { all: true });
    expect(all).not.toContain("pgrehearse");
    const service = await readFile(units[0], "utf8");
    expect(service).toContain(String.raw`run "${desk.root}/it's 100%% \"$$HOME\" \\%%h;.yaml"`);
    expect(stderr).toContain("Set SLACK_URL in");
    expect(service + stderr).not.toContain("hunter2");
  });

  test("prints a crontab line that finds its drill and passes on its output and status", async ({ desk, skip }) => {
    const { stdout } = await desk.cli(["schedule", await desk.drillFile(SECRET, AWKWARD), "--format", "cron"]);
    // What cron does to a line: it drops five fields, ends at a bare %, and unescapes the others.
    const command = /^(?:\S+ ){5}((?:\\.|[^%\\])*)/
      .exec(stdout.split("\n")[1])[1]
      .replace(/\\(.)/g, (all, next) => (next === "%" ? next : all));
    const ran = await execa("sh", ["-c", command], { extendEnv: false, env: { PATH: "/usr/bin:/bin" }, reject: false });
    expect(ran.exitCode).toBe(2);
    expect(ran.stdout).toMatch(/it's 100% "\$HOME" \\%h;.yaml:\d+: .*SLACK_URL is not set/);

    const help = await execa("crontab", ["-h"], { reject: false, all: true });
    skip(!help.all?.includes("dry run"), "this crontab cannot check a file without installing it");
    await writeFile(desk.path("crontab"), `${stdout}\n`);
    expect((await execa("crontab", ["-n", desk.path("crontab")], { all: true })).all).toContain("successfully checked");
  });

  test.for(["systemd", "cron", "kubernetes"])("%s carries the store's endpoint", async (format, { desk }) => {
    const drill = await desk.drillFile({ upload: "s3://evidence" });
    await mkdir(desk.path("tools"));
    const env = {
      AWS_ENDPOINT_URL: "http://127.0.0.1:1",
      AWS_SECRET_ACCESS_KEY: "hunter2",
      PATH: `${desk.root}/tools:${process.env.PATH}`,
    };
    const { stdout, all } = await desk.cli(["schedule", drill, "--format", format], env);
    expect([stdout.includes("http://127.0.0.1:1"), stdout.includes(desk.path("tools"))]).toEqual([
      true,
      format !== "kubernetes",
    ]);
    expect(all).not.toContain("hunter2");
  });

  test.for([
    ["s3://evidence", {}],
    ["gs://evidence", {}],
    ["az://evidence", { "azure.workload.identity/use": "true" }],
  ])("a pod with a service account reaches %s without a key", async ([upload, required], { desk }) => {
    const flags = ["--format", "kubernetes", "--size", "1GB", "--service-account", "drills"];
    const labels = ["--pod-label", "example.com/team=dba", "--pod-label", "tier=1"];
    const { stdout, stderr } = await desk.cli(["schedule", await desk.drillFile({ upload }), ...flags, ...labels]);
    const { template } = parseAllDocuments(stdout, { version: "1.1" })[1].toJS().spec.jobTemplate.spec;
    const { serviceAccountName, ...pod } = template.spec;
    expect(serviceAccountName).toBe("drills");
    expectRestricted(pod);
    const own = { "app.kubernetes.io/name": "pgrehearse", "example.com/team": "dba", tier: "1" };
    expect(template.metadata.labels).toEqual({ ...own, ...required });
    expect(stderr).not.toMatch(/ACCESS_KEY|CONNECTION_STRING|key file/);
  });

  test.for([
    ["kubernetes", "--service-account", "Drills"],
    ["kubernetes", "--pod-label", "team"],
    ["kubernetes", "--pod-label", "a/b/c=d"],
    ["kubernetes", "--pod-label", "team=d b a"],
    ["cron", "--service-account", "drills"],
  ])("%s refuses %s %s", async ([format, flag, value], { desk }) => {
    const { exitCode, stderr } = await desk.cli(["schedule", await desk.drillFile(), "--format", format, flag, value]);
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining(flag)]);
  });

  test("prints a workflow that GitHub's parser accepts", async ({ desk }) => {
    for (const folder of [".git", "drills"]) await mkdir(desk.path(folder));
    await desk.drillFile(SECRET, "drills/a b.yaml");
    await desk.drillFile(
      { name: "shop", upload: "s3://evidence", source: { type: "pgbackrest", config: "p.conf", stanza: "shop" } },
      "drills/shop.yml",
    );
    const { stdout } = await desk.cli(["schedule", "drills", "--format", "github"]);
    // The package imports JSON in a way that only a bundler can load.
    await build({
      entryPoints: [join(MODULES, "@actions/workflow-parser/dist/index.js")],
      bundle: true,
      platform: "node",
      outfile: desk.path("parser.cjs"),
    });
    const { parseWorkflow, NoOperationTraceWriter } = await import(desk.path("parser.cjs"));
    const errorsOf = (content) =>
      parseWorkflow({ name: "w.yml", content }, new NoOperationTraceWriter()).context.errors.getErrors();
    expect(errorsOf(stdout)).toEqual([]);
    expect(errorsOf(stdout.replace("runs-on", "run-on"))).not.toEqual([]);
    expect(JSON.stringify(parse(stdout).jobs["pgrehearse-shop"])).toMatch(/install[^"]* pgbackrest/);
    expect(parse(stdout).jobs["pgrehearse-club"].steps[3]).toEqual({
      run: expect.stringContaining("run './drills/a b.yaml'"),
      env: { SLACK_URL: "${{ secrets.SLACK_URL }}" },
    });
  });

  test("prints a CronJob for each drill that fits the Kubernetes schema, with no secret in it", async ({ desk }) => {
    const source = { type: "basebackup", backups: "s3://backups/club" };
    const drills = [
      await desk.drillFile({ source, upload: "s3://evidence", ...SECRET }),
      await desk.drillFile(
        { name: "Long ".repeat(19), notify: [{ type: "slack", url: "https://h/hunter2" }] },
        "b.yaml",
      ),
    ];
    const { stdout, stderr, all } = await desk.cli([
      "schedule",
      ...drills,
      "--format",
      "kubernetes",
      "--size",
      "100GiB",
    ]);
    const objects = parseAllDocuments(stdout, { version: "1.1" }).map((document) => document.toJS());
    expect(objects.map(({ kind }) => kind)).toEqual(["ConfigMap", "CronJob", "CronJob"]);
    expect(objects[0].data["drill.yaml"]).toBe(await readFile(drills[0], "utf8"));
    for (const { metadata } of objects) expect(metadata.name).toMatch(/^[a-z][a-z0-9-]{0,50}[a-z0-9]$/);
    expect(all).not.toContain("hunter2");
    expect(stderr).toMatch(/kubectl create secret.*\n.*no `upload`.*\n.*will not have b;/);

    const { activeDeadlineSeconds, template } = objects[1].spec.jobTemplate.spec;
    expect(activeDeadlineSeconds).toBe(4 * 3600);
    expect(template.spec.volumes[2].ephemeral.volumeClaimTemplate.spec.resources.requests.storage).toBe("154Gi");
    expectRestricted(template.spec);

    // These types are generated from the API's OpenAPI schema, so an unknown or mistyped field does not compile.
    const types = { ConfigMap: "core/v1", CronJob: "batch/v1" };
    const lines = objects.map(
      (object) =>
        `(${JSON.stringify(object)}) satisfies import("kubernetes-types/${types[object.kind]}").${object.kind};`,
    );
    await writeFile(desk.path("objects.ts"), lines.join("\n"));
    await symlink(MODULES, desk.path("node_modules"));
    const compiled = await execa(join(MODULES, ".bin/tsc"), ["--noEmit", "--strict", "objects.ts"], {
      cwd: desk.root,
      reject: false,
    });
    expect(compiled).toMatchObject({ stdout: "", exitCode: 0 });
  });
});

test("a window lengthens the pod's deadline, even where the file's variables are not set", async ({ desk }) => {
  const drill = await desk.drillFile({ objectives: { window: "7d" }, window: { budget: "3h" }, ...SECRET });
  const { stdout, stderr } = await desk.cli(["schedule", drill, "--format", "kubernetes", "--size", "36GB"]);
  // Four hours for the target, the budget, and five restores of an hour.
  expect(stdout).toContain(`activeDeadlineSeconds: ${12 * 3600}`);
  expect(stderr).toContain("ledger is lost");
});
