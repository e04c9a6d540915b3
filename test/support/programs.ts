import { readdirSync } from "node:fs";
import { userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { execa, execaSync } from "execa";

export const isRoot = process.getuid() === 0;
export const HOST_MAJOR = Math.max(...readdirSync("/usr/lib/postgresql").map(Number));

const id = (flag) => Number(execaSync("id", [flag, "postgres"]).stdout);
/** PostgreSQL refuses to run as root, so the clusters that play production belong to this user. */
export const OWNER = isRoot ? { uid: id("-u"), gid: id("-g") } : { uid: userInfo().uid, gid: userInfo().gid };

/** Runs a program as the clusters' owner; with `suite`, in that Debian suite's root, sharing /tmp with the host. */
export async function runAsOwner(argv, { suite = undefined, env = {}, ...options } = {}) {
  const jail = suite
    ? [
        "bwrap",
        "--ro-bind",
        suite.root,
        "/",
        "--bind",
        "/tmp",
        "/tmp",
        "--dev-bind",
        "/dev",
        "/dev",
        "--bind",
        "/proc",
        "/proc",
      ]
    : [];
  const [program, ...args] = [...jail, ...argv].map(String);
  const PATH = `/usr/lib/postgresql/${suite?.major ?? HOST_MAJOR}/bin:/usr/bin:/bin`;
  const { stdout } = await execa(program, args, {
    cwd: "/",
    extendEnv: false,
    env: { PATH, LC_ALL: "C.UTF-8", HOME: "/nonexistent", PGUSER: "postgres", PGCLIENTENCODING: "UTF8", ...env },
    ...(isRoot && OWNER),
    ...options,
  });
  return stdout;
}

export async function waitFor(condition, what, seconds = 60) {
  const deadline = performance.now() + seconds * 1000;
  while (!(await condition())) {
    if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}`);
    await sleep(15);
  }
}

/** Backup tools keep only whole seconds, so a time is after a backup only from the next one on. */
export const nextSecond = () => sleep(1020 - (Date.now() % 1000));
