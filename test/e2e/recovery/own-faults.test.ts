import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdir, readFile, rm, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { noDocker, postgresImage, useDocker } from "../../support/docker.ts";
import { CLI, expectFailure, expectPassed } from "../../support/lab.ts";
import { isRoot, OWNER, waitFor } from "../../support/programs.ts";
import { labFor, sharedLab } from "../../support/shared-lab.ts";

useDocker();

const SLOW = { name: "slow", type: "sql", query: "select 1 where pg_sleep(100) is null" };
const NEEDS_ROOT = "mounting a small disk and changing user need root";

function processesUsing(folder) {
  // A mount's source is written from the root of its file system, which may be the folder of labs.
  const ending = folder.slice(folder.lastIndexOf("/lab-"));
  const uses = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/mountinfo`, "utf8").includes(ending);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name) && uses(name));
}

describe("on one good backup", () => {
  const shared = sharedLab(async (lab) => {
    lab.defaults.integrity = "off";
    return { steps: (await lab.club()).steps };
  });
  const leftovers = () => readdirSync(shared.lab.scratch).filter((name) => name.startsWith("pgrehearse-run-"));

  /** Starts a run and resolves once it has printed `cue`. */
  async function startUntil(cue, keys, flags = []) {
    const { lab } = shared;
    const out = lab.path(`out${++lab.calls}`);
    const child = lab.spawn(["run", await lab.drill(keys, `drill${lab.calls}.yaml`), "--out", out, ...flags]);
    let printed = "";
    child.all.on("data", (chunk) => {
      printed += chunk;
    });
    await waitFor(() => cue.test(printed), `${cue}`);
    return { child, out, printed, report: async () => JSON.parse(await readFile(join(out, "report.json"), "utf8")) };
  }

  async function sandboxFor(type, skip) {
    if (type === "namespace") return { type };
    if (noDocker) skip(noDocker);
    return { type: "container", image: await postgresImage(), transfer: type === "container" ? "auto" : "copy" };
  }

  test.for([
    ["SIGINT", 130, /fetch started/],
    ["SIGTERM", 143, /verify started/],
    ["SIGHUP", 129, /verify started/],
  ])("%s gives a cancelled report and leaves nothing", async ([signal, status, cue]) => {
    const { child, report } = await startUntil(cue, { checks: [SLOW] });
    child.kill(signal);
    expect((await child).exitCode).toBe(status);
    expect(await report()).toMatchObject({ verdict: "cancelled", rto: { measuredMs: null } });
    expect([leftovers(), processesUsing(shared.lab.scratch)]).toEqual([[], []]);
  });

  test.for(["namespace", "container"])(
    "after SIGKILL the %s dies, and clean removes the data but spares a live run's",
    async (type, { skip }) => {
      const { lab } = shared;
      const sandbox = await sandboxFor(type, skip);
      const [doomed, living] = [
        await startUntil(/verify started/, { checks: [SLOW], sandbox }),
        await startUntil(/verify started/, { checks: [SLOW] }),
      ];
      await mkdir(join(lab.scratch, "pgrehearse-run-not-ours"));
      if (type === "namespace") expect(processesUsing(lab.scratch)).not.toEqual([]);
      doomed.child.kill("SIGKILL");
      await doomed.child;
      const cleaned = await lab.spawn(["clean"]);
      expect(cleaned.stdout.match(/^Removed .*pgrehearse-run-/gm)).toHaveLength(1);
      expect(leftovers()).toHaveLength(2);
      living.child.kill("SIGTERM");
      expect((await living.child).exitCode).toBe(143);
      await waitFor(() => processesUsing(lab.scratch).length === 0, "the sandbox to die");
      if (type === "container")
        await waitFor(
          async () => (await execa("docker", ["ps", "-aqf", "label=org.pgrehearse.sandbox"])).stdout === "",
          "the container to go",
        );
      await rm(join(lab.scratch, "pgrehearse-run-not-ours"), { recursive: true });
    },
  );

  test("--keep holds the copy up for its owner only, and the printed command connects", async () => {
    const { child, printed, out } = await startUntil(/To connect:\n.*\n/, {}, ["--keep"]);
    const command = /To connect:\n(.*)/.exec(printed)[1];
    expect((await execa("sh", ["-c", `${command} -XAtc 'select max(n) from step'`])).stdout).toBe("5");
    for (const path of [
      join(shared.lab.scratch, leftovers()[0]),
      out,
      join(out, "report.json"),
      join(out, "postgres.log"),
    ]) {
      expect((await stat(path)).mode & 0o077, path).toBe(0);
    }
    child.kill("SIGINT");
    await child;
    expect(leftovers()).toEqual([]);
  });

  test.for(["container", "container without bind mounts"])("a drill passes in a %s", async (type, { skip }) => {
    const sandbox = await sandboxFor(type, skip);
    const outcome = await shared.lab.run({ sandbox, target: shared.steps[3].after, integrity: "standard" });
    expectPassed(outcome, 3);
    expect(outcome.report.sandbox).toMatchObject({
      type: "container",
      transfer: type === "container" ? "mount" : "copy",
    });
    expect((await execa("docker", ["ps", "-aqf", "label=org.pgrehearse.sandbox"])).stdout).toBe("");
  });

  test("an ordinary user can drill, even from a folder that they may not enter", async ({ skip }) => {
    if (!isRoot) skip("every other test here already runs as one");
    const { lab } = shared;
    // The checkout and Node may lie in root's home, so they are shown to the user at another path.
    const project = join(CLI, "../../..");
    const argv = ["--dev-bind", "/", "/", "--tmpfs", "/mnt", "--ro-bind", process.execPath, "/mnt/node"];
    const parts = ["dist", "node_modules", "package.json"].flatMap((name) => [
      "--ro-bind",
      join(project, name),
      `/mnt/${name}`,
    ]);
    const user = ["setpriv", `--reuid=${OWNER.uid}`, `--regid=${OWNER.gid}`, "--clear-groups", "--inh-caps=-all"];
    const env = { TMPDIR: lab.scratch, XDG_STATE_HOME: lab.path("user-state") };
    const closed = lab.path("roots-home");
    await mkdir(closed, { mode: 0o700 });
    const run = async (spec) =>
      execa(
        "bwrap",
        [...argv, ...parts, ...user, "/mnt/node", "/mnt/dist/cli/main.js", "run", await lab.drill(spec), "--json"],
        { env, cwd: closed, reject: false },
      );
    const refusal = await run({ services: [{ name: "web", run: "true", mounts: [closed] }] });
    expect(refusal).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("roots-home: this user may not read"),
    });
    const { stdout, stderr } = await run({});
    expect(stderr).toContain("relative paths start at /");
    expect(JSON.parse(stdout)).toMatchObject({ verdict: "passed", sandbox: { isolation: { uid: OWNER.uid } } });
  });

  test("a disk that is too small is this machine's fault", async ({ skip }) => {
    if (!isRoot) skip(NEEDS_ROOT);
    const workDir = shared.lab.path("small");
    await mkdir(workDir);
    await execa("mount", ["-t", "tmpfs", "-o", "size=12m", "tmpfs", workDir]);
    try {
      expectFailure(await shared.lab.run({ sandbox: { type: "namespace", workDir } }), "disk-full", "", 4);
      expect(readdirSync(workDir)).toEqual([]);
    } finally {
      await execa("umount", [workDir]);
    }
  });

  test("a tablespace that is mapped by oid does not take the base out of the disk check", async ({ skip }) => {
    if (!isRoot) skip(NEEDS_ROOT);
    const { lab } = shared;
    const disk = lab.path("small-for-restore");
    await mkdir(disk);
    await execa("mount", ["-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]);
    try {
      const places = ["--to", join(disk, "data"), "--tablespace", `16400=${join(disk, "space")}`];
      expectFailure(await lab.call(["restore", await lab.drill(), ...places]), "disk-full", "needs at least", 4);
    } finally {
      await execa("umount", [disk]);
    }
  });

  test("a restore to a disk with no room even for its marker is this machine's fault", async ({ skip }) => {
    if (!isRoot) skip(NEEDS_ROOT);
    const { lab } = shared;
    const disk = lab.path("full");
    await mkdir(disk);
    await execa("mount", ["-t", "tmpfs", "-o", "size=4k", "tmpfs", disk]);
    try {
      await execa("fallocate", ["-l", "4k", join(disk, "filler")]);
      const { exitCode, stderr } = await lab.call(["restore", await lab.drill(), "--to", join(disk, "data")]);
      expect([exitCode, stderr]).toEqual([4, expect.stringContaining("disk-full")]);
      expect(readdirSync(join(disk, "data"))).toEqual([]);
    } finally {
      await execa("umount", [disk]);
    }
  });

  test.for([
    ["run"],
    ["tabletop"],
    ["bisect", "--check", "step"],
    ["salvage", "--xid", "740"],
    ["transactions"],
    ["schedule"],
    ["history"],
  ])("%s does not write into the repository", async ([command, ...flags]) => {
    const { lab } = shared;
    await symlink(lab.wal, lab.path(`link-${command}`));
    for (const out of [join(lab.backups, "new/out"), lab.path(`link-${command}/out`)]) {
      const { exitCode, stderr } = await lab.call([command, await lab.drill(), ...flags, "--out", out], { out: false });
      expect([exitCode, stderr]).toEqual([2, expect.stringContaining("only ever read")]);
    }
  });

  test.for([{ history: { dir: "./repo/wal/history" } }, { metrics: { textfileDir: "./repo/backups" } }])(
    "nor does %o",
    async (keys) => {
      const { exitCode, stderr } = await shared.lab.run(keys);
      expect([exitCode, stderr]).toEqual([2, expect.stringContaining("only ever read")]);
    },
  );

  test("an RPO that cannot be measured is not a pass", async () => {
    const { lab, steps } = shared;
    await lab.sh("xz", "-0", join(lab.wal, steps[5].segment));
    await mkdir(lab.path("broken"));
    // It works once, for the look at which cluster the archive's end belongs to.
    const once = `#!/bin/sh\nmkdir '${lab.path("broken/used")}' || kill -9 $$\nPATH='${process.env.PATH}' exec xz "$@"`;
    await writeFile(lab.path("broken/xz"), once, { mode: 0o755 });
    const env = { PATH: `${lab.path("broken")}:${process.env.PATH}` };
    const outcome = await lab.run({ target: `lsn:${steps[2].lsn}`, objectives: { rpo: "1h" } }, { env });
    expectFailure(outcome, "objective-unjudged", "xz", 4);
    expect(outcome.report.rpo).toMatchObject({ ms: null, objective: { status: "untested" } });

    await rm(lab.path("broken/used"), { recursive: true });
    const drill = await lab.drill({ objectives: { rpo: "1h" }, integrity: "off" });
    const args = ["restore", drill, "--to", lab.path("unmeasured"), "--target", `lsn:${steps[2].lsn}`];
    const restored = await lab.call(args, { env });
    expectPassed(restored, 2);
    expect(restored.report.assumptions.map(({ id }) => id)).toContain("rpo-unmeasured");
  });

  test("a version that is not installed, and no sandbox at all, are this machine's fault", async () => {
    const { lab } = shared;
    expectFailure(
      await lab.run({ sandbox: { type: "namespace", binDir: lab.root } }),
      "version-unsupported",
      "not installed",
      4,
    );
    await mkdir(lab.path("bin"));
    await writeFile(lab.path("bin/bwrap"), "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1", {
      mode: 0o755,
    });
    const env = { PATH: `${lab.path("bin")}:${process.env.PATH}` };
    expectFailure(await lab.run({}, { env }), "sandbox-unavailable", "No permissions", 4);
    const doctor = await lab.call(["doctor", "--json"], { out: false, env });
    expect(JSON.parse(doctor.stdout).findings[0]).toMatchObject({
      ok: false,
      fix: expect.stringContaining("user namespaces"),
    });
  });

  test("doctor proves the sandbox that this machine has", async () => {
    const { stdout, exitCode } = await shared.lab.call(["doctor"], { out: false });
    expect([exitCode, stdout]).toEqual([0, expect.stringMatching(/yes +Namespace sandbox.*provably isolated/)]);
  });

  test("a server that is killed during replay says nothing about the backup", async () => {
    const { lab, steps } = shared;
    await lab.sh("xz", "-0", join(lab.wal, steps[4].segment));
    const gate = lab.path("gate");
    await mkdir(gate);
    const waiting = `touch ${gate}/asked; until [ -e ${gate}/open ]; do sleep 0.05; done; exec /usr/bin/xz "$@"`;
    await writeFile(join(gate, "xz"), `#!/bin/sh\n${waiting}`, { mode: 0o755 });
    const running = lab.run({ recovery: "as-configured" }, { env: { PATH: `${gate}:${process.env.PATH}` } });
    await waitFor(() => existsSync(join(gate, "asked")), "replay to ask for the segment");
    const isServer = (pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith("postgres\0-D");
    process.kill(Number(processesUsing(lab.scratch).find(isServer)), "SIGKILL");
    await writeFile(join(gate, "open"), "");
    expectFailure(await running, "sandbox-unavailable", "killed", 4);
  });

  test("a decompressor that hangs is a stall", async () => {
    const { lab, steps } = shared;
    await lab.sh("zstd", "-q", "--rm", join(lab.wal, steps[4].segment));
    await mkdir(lab.path("hanging"));
    await writeFile(lab.path("hanging/zstd"), "#!/bin/sh\nexec sleep 100", { mode: 0o755 });
    const outcome = await lab.run(
      { sandbox: { type: "namespace", stallAfter: "4s" } },
      { env: { PATH: `${lab.path("hanging")}:${process.env.PATH}` } },
    );
    expectFailure(outcome, "stalled", "4s", 4);
  });
});

test("a backup of PostgreSQL 18 is drilled in an image of 18, and refused by one of 15", { tags: "long" }, async ({
  skip,
}) => {
  if (noDocker) skip(noDocker);
  const lab = await labFor(18);
  try {
    const live = await lab.club({ flags: ["-Ft", "-z"] });
    const outcome = await lab.run({ target: `before-xid:${live.steps[4].xid}` });
    expectPassed(outcome, 3);
    expect(outcome.report.recovery.postgresMajor).toBe(18);
    expect(existsSync(join(outcome.out, "report.html"))).toBe(true);
    expectFailure(
      await lab.run({ sandbox: { type: "container", image: await postgresImage(15) } }),
      "version-unsupported",
      "PostgreSQL 18",
      4,
    );
  } finally {
    await lab.close();
  }
});
