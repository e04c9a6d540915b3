import { mkdtemp, rm } from "node:fs/promises";
import { execa } from "execa";
import { afterAll, beforeAll } from "vitest";
import { HOST_MAJOR, isRoot, waitFor } from "./programs.ts";
import { suiteFor } from "./suites.ts";

const answers = async () => !(await execa("docker", ["info"], { reject: false })).failed;
const engineRunning = await answers();

/** Why container tests cannot run here, or undefined. Pass it to `context.skip`, which prints it. */
export const noDocker = engineRunning || isRoot ? undefined : "no Docker engine answers, and only root can start one";

/** For the tests of this file: the engine that answers, or else a private one with no bridge and no firewall rules. */
export function useDocker() {
  if (engineRunning || noDocker) return;
  let home: string;
  let engine: ReturnType<typeof execa>;
  beforeAll(async () => {
    home = await mkdtemp("/tmp/engine-");
    process.env.DOCKER_HOST = `unix://${home}/docker.sock`;
    const places = {
      host: process.env.DOCKER_HOST,
      "data-root": `${home}/data`,
      "exec-root": `${home}/exec`,
      pidfile: `${home}/pid`,
    };
    const flags = Object.entries(places).map(([flag, value]) => `--${flag}=${value}`);
    const offline = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"];
    const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
    engine = execa("dockerd", [...flags, ...offline], {
      stdio: "ignore",
      reject: false,
      env: { PATH },
      forceKillAfterDelay: 30_000,
    });
    await waitFor(answers, "the Docker engine");
  });
  afterAll(async () => {
    engine.kill();
    await engine;
    await execa("umount", [`${home}/exec/netns/default`, `${home}/data`], { reject: false });
    await rm(home, { recursive: true, force: true });
    delete process.env.DOCKER_HOST;
  });
}

/** A PostgreSQL image made from Debian's packages, so that no registry is needed. */
export async function postgresImage(major = HOST_MAJOR) {
  const image = `pgrehearse-test/postgres:${major}`;
  if (!(await execa("docker", ["image", "inspect", image], { reject: false })).failed) return image;
  const { root } = await suiteFor(major);
  const unused = ["libLLVM*", "libz3*", "bitcode", "doc", "man", "perl*", "python3*"].map(
    (name) => `--exclude=${name}`,
  );
  await execa("tar", ["-c", ...unused, "-C", root, "."], { buffer: false }).pipe("docker", [
    "import",
    `--change=ENV PATH=/usr/lib/postgresql/${major}/bin:/usr/bin:/bin`,
    "-",
    image,
  ]);
  return image;
}
