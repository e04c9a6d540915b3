// The one program of ours that runs on the services' private network. It is passed to Node as text, so it imports only
// Node's own modules. It decides nothing: it carries connections to and from the runner, as HTTP/2 streams over its
// standard input and output, and ends when they close.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { createServer as createHttp2Server, type ServerHttp2Stream } from "node:http2";
import { connect, createServer, type Socket } from "node:net";
import { Duplex } from "node:stream";

/** The process at the far end of a connection. */
export interface Peer {
  /** Itself, and then its parents. */
  lineage: number[];
  cgroup: string;
}

/** The kernel's table can skip a line when it changes while it is read. */
const LOOK_UPS = 3;

const waiting = new Map<string, Socket>();
let accepted = 0;

/** A process may end at any moment, and another user's is closed to us. */
function unlessGone<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

function readProc(path: string): string {
  return unlessGone(() => readFileSync(`/proc/${path}`, "utf8"), "");
}

function readProcLink(path: string): string {
  return unlessGone(() => readlinkSync(`/proc/${path}`), "");
}

function farInodeOf({ remotePort = 0, localPort = 0 }: Socket): string | undefined {
  const hex = (port: number): string => port.toString(16).toUpperCase().padStart(4, "0");
  const row = new RegExp(`:${hex(remotePort)} \\w+:${hex(localPort)}(?: +\\S+){6} +([1-9]\\d*) `);
  for (let tries = 0; tries < LOOK_UPS; tries++) {
    const found = row.exec(readProc("self/net/tcp")) ?? row.exec(readProc("self/net/tcp6"));
    if (found) return found[1];
  }
  return undefined;
}

function peerOf(socket: Socket): Peer | null {
  const link = `socket:[${farInodeOf(socket)}]`;
  const network = readProcLink("self/ns/net");
  const holds = (pid: string): boolean =>
    readProcLink(`${pid}/ns/net`) === network &&
    unlessGone(() => readdirSync(`/proc/${pid}/fd`), []).some((fd) => readProcLink(`${pid}/fd/${fd}`) === link);
  const pid = readdirSync("/proc").findLast((name) => /^\d+$/.test(name) && holds(name));
  if (!pid) return null;
  const parentOf = (child: number): number => Number(/^PPid:\s*(\d+)/m.exec(readProc(`${child}/status`))?.[1]);
  const lineage = [];
  for (let each = Number(pid); each > 0; each = parentOf(each)) lineage.push(each);
  return { lineage, cgroup: readProc(`${pid}/cgroup`) };
}

function carry(socket: Socket, stream: ServerHttp2Stream): void {
  if (stream.destroyed || socket.destroyed) {
    refuse(stream, Object.assign(new Error(), { code: "ECONNRESET" }));
    socket.destroy();
    return;
  }
  stream.respond({ ":status": 200 });
  socket.pipe(stream).pipe(socket);
  // What was read before a reset is still passed on, and the protocol inside shows whether it is whole.
  socket.on("error", () => stream.end().resume());
  stream.on("close", () => socket.destroySoon());
}

function refuse(stream: ServerHttp2Stream, { code = "failed" }: NodeJS.ErrnoException): void {
  if (!stream.destroyed && !stream.headersSent) stream.respond({ ":status": 502, code }, { endStream: true });
}

/** Announces each connection as a line of JSON. With no host it takes IPv4 and IPv6 alike, and there is only loopback. */
function listen(stream: ServerHttp2Stream, port: number, identifies: boolean): void {
  const listener = createServer({ pauseOnConnect: true, allowHalfOpen: true, noDelay: true }, (socket) => {
    const id = String(++accepted);
    waiting.set(id, socket);
    socket.on("error", () => socket.destroy());
    stream.write(Buffer.from(`${JSON.stringify({ id, peer: identifies ? peerOf(socket) : null })}\n`));
  });
  listener.on("error", (error) => refuse(stream, error));
  listener.listen(port, () => stream.respond({ ":status": 200 }));
}

function answer(stream: ServerHttp2Stream, [verb, first = "", second = ""]: string[]): void {
  if (verb === "pid") stream.respond({ ":status": 200, pid: process.pid }, { endStream: true });
  else if (verb === "listen") listen(stream, Number(first), second === "identify");
  else if (verb === "accept") {
    carry(waiting.get(first) as Socket, stream);
    waiting.delete(first);
  } else {
    const socket = connect({ host: first, port: Number(second), allowHalfOpen: true, noDelay: true });
    socket.on("connect", () => carry(socket, stream)).on("error", (error) => refuse(stream, error));
  }
}

const server = createHttp2Server({ maxSessionMemory: 1024, streamResetBurst: 1e9, streamResetRate: 1e9 } as object);
server.on("stream", (stream: ServerHttp2Stream, headers) => {
  // The runner has dropped it, and `close` follows.
  stream.on("error", () => {});
  answer(stream, String(headers[":path"]).split("/").slice(1));
});
server.emit("connection", Duplex.from({ readable: process.stdin, writable: process.stdout }));
process.stdin.on("close", () => process.exit());
// Unhandled, this signal would open Node's debugger to the services.
process.on("SIGUSR1", () => {});
