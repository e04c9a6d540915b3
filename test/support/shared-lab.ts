import { execa } from "execa";
import { afterAll, afterEach, beforeAll } from "vitest";
import { Lab } from "./lab.ts";
import { suiteFor } from "./suites.ts";

/** Set by `npm run test:versions`: clusters then come from that Debian suite, and drills run in its image. */
export const TEST_MAJOR = process.env.TEST_MAJOR ? Number(process.env.TEST_MAJOR) : undefined;

export async function labFor(major = TEST_MAJOR) {
  const lab = await Lab.create();
  if (!major) return lab;
  lab.suite = await suiteFor(major);
  const { postgresImage } = await import("./docker.ts");
  lab.defaults = { sandbox: { type: "container", image: await postgresImage(major) } };
  return lab;
}

/** One lab for a group of tests, whose repository is put back after each. Returns `{ lab, ...what build returned }`. */
export function sharedLab(build) {
  const shared = {};
  beforeAll(async () => {
    shared.lab = await labFor();
    Object.assign(shared, await build(shared.lab));
    await execa("cp", ["-a", shared.lab.repo, shared.lab.path("pristine")]);
    shared.fingerprint = String(await shared.lab.fingerprint());
  });
  shared.reset = async () => {
    const { lab } = shared;
    if (String(await lab.fingerprint()) === shared.fingerprint) return;
    await execa("rm", ["-rf", lab.repo]);
    await execa("cp", ["-a", lab.path("pristine"), lab.repo]);
    shared.fingerprint = String(await lab.fingerprint());
  };
  afterEach(shared.reset);
  afterAll(() => shared.lab.close());
  return shared;
}
