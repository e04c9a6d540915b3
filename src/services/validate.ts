import { realpath } from "node:fs/promises";
import { requireFiles } from "../checks/user-program.ts";
import { sandboxUnavailable, UsageError, unreadableInput } from "../core/errors.ts";
import { contains } from "../core/paths.ts";
import { sandboxOfEnvironment } from "../sandbox/open.ts";
import type { DrillSpec } from "../spec/drill.ts";

/** Each sandbox has its own. */
const SANDBOXES_OWN = ["/proc", "/sys", "/dev", "/pgrehearse"];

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
    }
  }
}

/** Landlock can only forbid all networking, so it has no loopback to share. */
export function requirePrivateNetwork({ services, sandbox }: DrillSpec): void {
  if (services.length === 0 || (sandbox.type === "auto" ? sandboxOfEnvironment() : sandbox.type) !== "landlock") return;
  throw sandboxUnavailable(
    "The landlock sandbox cannot give services a private network.",
    "Run this drill in the namespace or container sandbox, or take out its services and http checks.",
  );
}
