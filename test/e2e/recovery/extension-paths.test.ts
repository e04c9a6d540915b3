import { appendFile, cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { expectPassed } from "../../support/lab.ts";
import { HOST_MAJOR } from "../../support/programs.ts";
import { TEST_MAJOR } from "../../support/shared-lab.ts";

const test = onAnyVersion();
const MAJOR = TEST_MAJOR ?? HOST_MAJOR;
const ANSWER = "create function answer() returns int language sql as 'select 42';";

/** Stock modules under other names, which only the path can lead to. */
async function install(lab, folder) {
  const stock = `${lab.suite?.root ?? ""}/usr/lib/postgresql/${MAJOR}/lib`;
  await mkdir(join(folder, "share/extension"), { recursive: true });
  await cp(`${stock}/fuzzystrmatch.so`, join(folder, "lib/club_sounds.so"));
  await cp(`${stock}/auth_delay.so`, join(folder, "lib/club_delay.so"));
  await writeFile(join(folder, "share/extension/club.control"), "default_version = '1'\n");
  await writeFile(join(folder, "share/extension/club--1.sql"), ANSWER);
  for (const part of ["lib", "share"]) await writeFile(join(folder, part, "secret"), "not for the sandbox");
}

async function imageWith(base, folder, place) {
  const docker = async (...args) => (await execa("docker", args)).stdout;
  const container = await docker("create", "--network=none", base, "true");
  await docker("cp", folder, `${container}:${place}`);
  const image = await docker("commit", container);
  await docker("rm", container);
  onTestFinished(() => docker("rmi", image));
  return image;
}

test("extensions are found where the backup's settings say, and nothing else there is shown", { tags: "long" }, async ({
  lab,
}) => {
  await install(lab, lab.path("club"));
  const place = TEST_MAJOR ? "/club" : lab.path("club");
  await lab.club({ flags: ["--no-manifest"] });
  const controls = MAJOR >= 18 ? `extension_control_path = '/absent:${place}/share:$system'` : "";
  await appendFile(
    join(lab.backups, "monday/postgresql.conf"),
    `dynamic_library_path = '/absent:${place}/lib:${lab.wal}'\nshared_preload_libraries = club_delay\n${controls}\n`,
  );
  const statements = [
    "create function sounds(text) returns text language c as 'club_sounds', 'soundex'",
    MAJOR >= 18 ? "create extension club" : ANSWER,
    "select sounds('Robert'), answer(), current_setting('auth_delay.milliseconds')",
  ];
  const command = (name, run, keys) => ({ name, type: "command", run, ...keys });
  const look = `copy (select where false) to program '! cat ${place}/lib/secret && ! cat ${place}/share/secret && ! ls ${lab.wal}'`;
  const checks = [
    command("uses", ["psql", "-XAtq", ...statements.flatMap((each) => ["-c", each])], { keepOutput: true }),
    // An image is in view as a whole.
    ...(TEST_MAJOR ? [] : [command("looks", ["psql", "-Xc", look])]),
  ];
  const sandboxes = TEST_MAJOR
    ? [{ type: "container", image: await imageWith(lab.defaults.sandbox.image, lab.path("club"), place) }]
    : [{ type: "namespace" }, { type: "landlock" }];
  for (const sandbox of sandboxes) {
    const outcome = await lab.run({ sandbox, checks });
    expectPassed(outcome, 5);
    expect(await readFile(join(outcome.out, "command-uses.log"), "utf8")).toBe("R163|42|0\n");
    expect(outcome.report.assumptions.map(({ id }) => id)).not.toContain("libraries-absent");
  }
});
