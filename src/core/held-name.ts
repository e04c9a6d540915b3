import { createHash } from "node:crypto";
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "./errors.ts";

// A name is held by a listening socket, so the kernel frees it the moment its holder dies, however it dies.

export function addressOf(name: string): string {
  const socket = `pgrehearse-${createHash("sha256").update(name).digest("hex").slice(0, 24)}`;
  return process.platform === "linux" ? `\0${socket}` : join(tmpdir(), socket);
}

/** Gives the way to let go of it, or null if another process on this machine has it. */
export async function hold(name: string): Promise<(() => void) | null> {
  const waiting = new Set<Socket>();
  const server = createServer((socket) => waiting.add(socket.on("error", () => {}).resume()));
  try {
    await once(server.listen(addressOf(name)), "listening");
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE") return null;
    throw error;
  }
  return () => {
    server.close();
    for (const socket of waiting) socket.destroy();
  };
}

export async function isHeld(name: string): Promise<boolean> {
  const socket = connect(addressOf(name));
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    if (codeOf(error) === "ECONNREFUSED" || codeOf(error) === "ENOENT") return false;
    throw error;
  } finally {
    socket.destroy();
  }
}
