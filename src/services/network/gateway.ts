import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from "node:http2";
import { createConnection, createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { codeOf, type DrillError, sandboxUnavailable } from "../../core/errors.ts";
import { packageFile } from "../../core/package.ts";
import type { SandboxProcess } from "../../sandbox/sandbox.ts";
import { shortPath } from "../../sandbox/unix-socket.ts";
import type { Peer } from "./gateway-program.ts";

/** What to give Node for it to be the gateway. */
export async function gatewayArguments(): Promise<string[]> {
  const source = await readFile(packageFile("dist/services/network/gateway-program.js"), "utf8");
  return ["--input-type=module", "--eval", source];
}

/** The runner's end of the only way into and out of the private network. */
export class Gateway {
  /** Settles when its program has ended, and the network with it. */
  readonly lost: Promise<DrillError>;
  private readonly session: ClientHttp2Session;

  private constructor({ stderr, exited }: SandboxProcess, socket: Socket) {
    this.session = connect("http://gateway", { createConnection: () => socket, maxSessionMemory: 1024 });
    // Only the program's end breaks the session, and `lost` reports that.
    this.session.on("error", () => {});
    this.lost = Promise.all([exited, text(stderr)]).then(([status, complaint]) => {
      this.session.destroy();
      const detail = complaint.trim() ? `: ${complaint.trim().slice(0, 500)}` : ".";
      return sandboxUnavailable(
        `The services' private network ended with status ${status}${detail}`,
        "This says nothing about the backup. See what services need in docs/services.md.",
      );
    });
  }

  /** Node's HTTP/2 crashes when a stream that is no socket breaks, so the program's pipes get one, in `folder`. */
  static async of(program: SandboxProcess, folder: string): Promise<Gateway> {
    // A pipe breaks only when the program has ended, and `lost` reports that.
    program.stdin.on("error", () => {});
    const { path, release } = await shortPath(folder, "gateway");
    const listener = createServer();
    try {
      await once(listener.listen(path), "listening");
      const near = createConnection(path);
      const [[far]] = await Promise.all([once(listener, "connection"), once(near, "connect")]);
      far.on("error", () => far.destroy()).pipe(program.stdin);
      program.stdout.pipe(far, { end: false });
      void program.exited.then(() => far.destroy());
      return new Gateway(program, near);
    } finally {
      listener.close();
      await release();
    }
  }

  /** Resolves once it is running. */
  async pid(): Promise<number> {
    return Number((await this.ask("pid")).headers.pid);
  }

  /** `identifies` finds the process behind each connection, which costs some milliseconds. */
  async listen(
    port: number,
    identifies: boolean,
    onConnection: (stream: Duplex, peer: Peer | null) => void,
  ): Promise<void> {
    const { stream } = await this.ask(`listen/${port}/${identifies ? "identify" : ""}`).catch((error: unknown) => {
      throw sandboxUnavailable(`Port ${port} cannot be opened on the private network: ${(error as Error).message}`);
    });
    const lines = createInterface(stream).on("error", () => {});
    lines.on("line", (line) => {
      const { id, peer } = JSON.parse(line);
      if (!this.session.destroyed) onConnection(asConnection(this.open(`accept/${id}`)), peer);
    });
  }

  /** Any name stands for loopback, where a service may listen on IPv4 or IPv6. A refusal has a system error's code. */
  async connect(hostname: string, port: number): Promise<Duplex> {
    const to = async (address: string): Promise<Duplex> =>
      asConnection((await this.ask(`connect/${address}/${port}`)).stream);
    if (/^(127(\.\d+){3}|\[::1\])$/.test(hostname)) return to(hostname.replace(/[[\]]/g, ""));
    return to("127.0.0.1").catch((error: unknown) => {
      if (codeOf(error) !== "ECONNREFUSED") throw error;
      return to("::1").catch(() => Promise.reject(error));
    });
  }

  private open(path: string): ClientHttp2Stream {
    // A stream that breaks also closes, which is what its user acts on.
    return this.session.request({ ":method": "POST", ":path": `/${path}` }).on("error", () => {});
  }

  private async ask(path: string): Promise<{ stream: ClientHttp2Stream; headers: IncomingHttpHeaders }> {
    if (this.session.destroyed) throw await this.lost;
    const stream = this.open(path);
    const headers = await new Promise<IncomingHttpHeaders | null>((resolve) => {
      stream.once("response", resolve).once("close", () => resolve(null));
    });
    if (headers?.code === undefined && headers) return { stream, headers };
    stream.destroy();
    // The program answers whatever it is asked, for as long as it runs.
    if (!headers) throw await this.lost;
    const { code } = headers;
    throw Object.assign(new Error(String(code)), { code });
  }
}

/** It writes one buffer at a time: Node 20 garbles text that is written to an HTTP/2 stream in a batch. */
function asConnection(stream: ClientHttp2Stream): Duplex {
  const connection = new Duplex({
    read: () => stream.resume(),
    // A write fails only on a stream that has closed, which ends the connection below.
    write: (chunk, _encoding, done) => stream.write(chunk, () => done()),
    final: (done) => done(void stream.end()),
    destroy(error, done) {
      if (!stream.writableEnded || !stream.readableEnded) stream.destroy();
      done(error);
    },
  });
  stream.on("data", (chunk) => connection.push(chunk) || stream.pause());
  stream.on("end", () => connection.push(null));
  stream.on("close", () => {
    // What has arrived is still to be read.
    if (stream.readableEnded && !connection.readableEnded) connection.once("end", () => connection.destroy());
    else connection.destroy();
  });
  return connection;
}

/** Joins two connections. One that ends passes on what it had; one that breaks ends the other. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from.pipe(to);
    from.on("error", () => from.destroy());
    from.on("close", () => to.end(() => to.destroy()).resume());
  }
}
