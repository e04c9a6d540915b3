import { access, constants, readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { requireFiles } from "../checks/user-program.ts";
import { codeOf, sandboxUnavailable, UsageError, unreadableInput } from "../core/errors.ts";
import { contains } from "../core/paths.ts";
import { sandboxOfEnvironment } from "../sandbox/open.ts";
import type { DrillSpec } from "../spec/drill.ts";

/** Each sandbox has its own. */
const SANDBOXES_OWN = ["/proc", "/sys", "/dev", "/pgrehearse"];
/** Configuration lies near the top, and a folder of uploads must not hold up the start. */
const MOST_FILES_TRIED = 5000;

/** Refuses bad `files` and `mounts` before anything is restored. No service may see the folders that are `closed`. */
export async function validateServices({ services }: DrillSpec, closed: Record<string, string[]>): Promise<void> {
  for (const { name, files, mounts } of services) {
    await requireFiles(`the service "${name}"`, files);
    for (const path of [...files, ...mounts]) {
      const real = await realpath(path).catch((error) => Promise.reject(unreadableInput(path, error)));
      for (const [what, folders] of Object.entries({ ...closed, "a folder of the sandbox's own": SANDBOXES_OWN })) {
        const held = folders.find((folder) => contains(real, folder));
        if (held)
          throw new UsageError(
            `${path}: holds ${what}, ${held}; give the service "${name}" only the paths that it needs.`,
          );
      }
      const closedFile = await firstUnreadable(real);
      if (closedFile)
        throw new UsageError(
          `${closedFile}: this user may not read it, so it cannot be shown to the service "${name}". ` +
            "Run the drill as a user who may, or mount only the parts that the service needs.",
        );
    }
  }
}

/** Otherwise that would show only when the services start, after the whole restore. */
async function firstUnreadable(top: string): Promise<string | undefined> {
  const queue = [{ path: top, isFolder: (await stat(top)).isDirectory() }];
  for (const { path, isFolder } of queue) {
    try {
      await access(path, constants.R_OK);
      if (!isFolder || queue.length >= MOST_FILES_TRIED) continue;
      const entries = (await readdir(path, { withFileTypes: true })).slice(0, MOST_FILES_TRIED - queue.length);
      for (const entry of entries.filter((each) => each.isFile() || each.isDirectory()))
        queue.push({ path: join(path, entry.name), isFolder: entry.isDirectory() });
    } catch (error) {
      const code = codeOf(error);
      if (code === "EACCES") return path;
      // The application may be running here, and deleting files as it goes.
      if (code !== "ENOENT") throw unreadableInput(path, error);
    }
  }
  return undefined;
}

/** Landlock can only forbid all networking, so it has no loopback to share. */
export function requirePrivateNetwork({ services, sandbox }: DrillSpec): void {
  if (services.length === 0 || (sandbox.type === "auto" ? sandboxOfEnvironment() : sandbox.type) !== "landlock") return;
  throw sandboxUnavailable(
    "The landlock sandbox cannot give services a private network.",
    "Run this drill in the namespace or container sandbox, or take out its services and http checks.",
  );
}
