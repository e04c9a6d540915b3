import { mkdtemp, rename, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, pack } from "tar-fs";
import type { Container } from "./engine.ts";
import type { Sandbox } from "./sandbox.ts";
import { MOUNT_POINTS } from "./shared-folders.ts";
import { SANDBOX_USER } from "./user.ts";
import { removeTree, type Workspace } from "./workspace.ts";

/** No image is sure to have socat or nc, but every PostgreSQL image has bash. Either side's end closes the other. */
const RELAY =
  "exec 3<>/dev/tcp/127.0.0.1/$0 4<&0; cat <&3 & from=$!; cat <&4 >&3 & to=$!; wait -n; kill $from $to 2>/dev/null";

/** Files and connections carried by the engine's API, where a bind mount passes neither sockets nor ownership. */
export async function transferThroughEngine(
  container: Container,
  workspace: Workspace,
): Promise<Pick<Sandbox, "put" | "take" | "connect">> {
  async function upload(hostPath: string, folder: string, name: string): Promise<void> {
    const from = basename(hostPath);
    const archive = pack(dirname(hostPath), {
      entries: [from],
      map: (header) => ({ ...header, ...SANDBOX_USER, name: name + header.name.slice(from.length) }),
    });
    await container.handle.putArchive(Readable.from(archive, { objectMode: false }), { path: folder });
    await removeTree(hostPath);
  }

  // A new volume belongs to root, and inside nobody may change that.
  for (const volume of Object.values(MOUNT_POINTS))
    await upload(workspace.folder("empty"), dirname(volume), basename(volume));

  return {
    put: (hostPath, name) => upload(hostPath, MOUNT_POINTS.work, name),
    async take(name, hostPath) {
      const landing = await mkdtemp(`${hostPath}-`);
      await pipeline(await container.handle.getArchive({ path: `${MOUNT_POINTS.work}/${name}` }), extract(landing));
      await rename(join(landing, name), hostPath);
      await rmdir(landing);
      await (await container.exec(["rm", "-rf", `${MOUNT_POINTS.work}/${name}`])).exited;
    },
    async connect(port) {
      const { stdin, stdout, stderr } = await container.exec(["bash", "-c", RELAY, String(port)]);
      stderr.resume();
      const stream = Duplex.from({ readable: stdout, writable: stdin });
      stdout.on("end", () => stream.destroy());
      return stream;
    },
  };
}
