import { createServer, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";

const MOST_HOSTS = 50;
const REFUSAL = "This is a recovery drill, and nothing leaves it.\n";

/** Refuses one service's requests, and notes only their hosts. */
export class ProxySink {
  refused = 0;
  readonly hosts = new Set<string>();
  private readonly server = createServer({ requireHostHeader: false, maxHeaderSize: 2 ** 20 });

  constructor() {
    this.server.on("request", (request, response) => {
      this.note(request);
      // Answered once it is read, since a client that is still writing would see only a broken connection.
      request.resume().on("end", () => response.writeHead(403, { connection: "close" }).end(REFUSAL));
    });
    this.server.on("connect", (request, socket) => {
      this.note(request);
      socket.resume().end("HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    });
  }

  take(client: Duplex): void {
    this.server.emit("connection", client);
  }

  private note({ method, url = "", headers }: IncomingMessage): void {
    this.refused++;
    const target = method === "CONNECT" ? `http://${url}` : url.startsWith("/") ? `http://${headers.host}` : url;
    const host = URL.parse(target)?.hostname;
    if (host && this.hosts.size < MOST_HOSTS) this.hosts.add(host.slice(0, 253));
  }
}
