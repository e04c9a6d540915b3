import { mkdir, rm, symlink } from "node:fs/promises";
import { dirname } from "node:path";
import { expect } from "vitest";
import { Scope } from "../../src/core/scope.ts";
import { readControl } from "../../src/postgres/control-file.ts";
import { script } from "../../src/sandbox/capture.ts";
import { openSandbox } from "../../src/sandbox/open.ts";
import { createWorkspace } from "../../src/sandbox/workspace.ts";
import { test } from "../support/lab.ts";
import { HOST_MAJOR } from "../support/programs.ts";

const [PROGRAMS, SHARE] = [`/usr/lib/postgresql/${HOST_MAJOR}`, `/usr/share/postgresql/${HOST_MAJOR}`];

async function withSandbox(lab, binDir, use) {
  const scope = new Scope();
  try {
    const workspace = await createWorkspace(scope, lab.scratch);
    const sandbox = await openSandbox({
      type: "namespace",
      transfer: "auto",
      major: HOST_MAJOR,
      binDir,
      workspace,
      outside: [],
    });
    scope.defer(() => sandbox.close());
    return await use(sandbox, `${sandbox.paths.work}/data`);
  } finally {
    await scope.close();
  }
}

test("shows the folders of a moved installation behind a link, and refuses one that lacks them", async ({ lab }) => {
  for (const folder of [PROGRAMS, SHARE]) {
    await lab.sh("mkdir", "-p", dirname(lab.path(`moved${folder}`)));
    await lab.sh("cp", "-rL", folder, lab.path(`moved${folder}`));
  }
  await mkdir(lab.path("moved/usr/private"));
  await symlink(lab.path(`moved${PROGRAMS}/bin`), lab.path("bin"));
  await withSandbox(lab, lab.path("bin"), (sandbox, data) =>
    script(sandbox, 'initdb -N -A trust -D "$1"; test ! -e "$2"', data, lab.path("moved/usr/private")),
  );
  await rm(lab.path(`moved${SHARE}`), { recursive: true });
  await expect(withSandbox(lab, lab.path("bin"), () => {})).rejects.toMatchObject({ code: "sandbox-unavailable" });
});

test("blames pg_control for its bytes, and never for output in another language", async ({ lab }) => {
  await withSandbox(lab, undefined, async (sandbox, data) => {
    await script(sandbox, 'initdb -N -A trust -D "$1"', data);
    expect((await readControl(sandbox, data)).parameters.wal_level).toBe("replica");
    const translated = { exec: () => sandbox.exec(["echo", "Datenbanksystemidentifikation: 1"]) };
    await expect(readControl(translated, data)).rejects.toMatchObject({ code: "cause-unknown" });
    for (const harm of ['printf xx | dd bs=1 seek=40 conv=notrunc of="$1"', 'truncate -s 9 "$1"', 'rm "$1"']) {
      await script(sandbox, harm, `${data}/global/pg_control`);
      await expect(readControl(sandbox, data)).rejects.toMatchObject({ code: "backup-damaged" });
    }
  });
});
