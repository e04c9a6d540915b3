import { once } from "node:events";
import { open } from "node:fs/promises";
import { createConnection, type Socket } from "node:net";
import { join } from "node:path";

/** A socket's path may have only about 100 bytes, so on Linux it is reached through a descriptor of its folder. */
export async function shortPath(folder: string, name: string): Promise<{ path: string; release(): Promise<void> }> {
  const handle = await open(folder, "r");
  const path = join(process.platform === "linux" ? `/proc/self/fd/${handle.fd}` : folder, name);
  return { path, release: () => handle.close() };
}

export async function connectSocket(folder: string, name: string): Promise<Socket> {
  const { path, release } = await shortPath(folder, name);
  try {
    const socket = createConnection(path);
    await once(socket, "connect");
    return socket;
  } finally {
    await release();
  }
}
