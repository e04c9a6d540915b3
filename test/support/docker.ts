import { execa } from "execa";
import { afterAll, beforeAll } from "vitest";
import { engineAnswers } from "./engines.ts";
import { HOST_MAJOR, isRoot } from "./programs.ts";
import { askForServer } from "./run-servers.ts";
import { suiteFor } from "./suites.ts";

const engineRunning = await engineAnswers();

/** Why container tests cannot run here, or undefined. Pass it to `context.skip`, which prints it. */
export const noDocker = engineRunning || isRoot ? undefined : "no Docker engine answers, and only root can start one";

/** For the tests of this file: the engine that answers, or else a private one. */
export function useDocker() {
  if (engineRunning || noDocker) return;
  beforeAll(async () => {
    process.env.DOCKER_HOST = await askForServer("/engine/borrow");
  });
  afterAll(async () => {
    const host = process.env.DOCKER_HOST;
    delete process.env.DOCKER_HOST;
    if (host) await askForServer(`/engine/return?${new URLSearchParams({ host })}`);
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
