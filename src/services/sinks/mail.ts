import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { SMTPServer } from "smtp-server";
import type { Scope } from "../../core/scope.ts";
import { shortPath } from "../../sandbox/unix-socket.ts";
import { splice } from "../network/gateway.ts";
import type { Certificate } from "./certificate.ts";

/** A worker may open its connection long before it has anything to send, and must not be failed for that. */
const MOST_IDLE_MS = 7 * 86_400_000;

/** The library waits 0.1 s to catch spammers before each greeting, which would count in a worker's measured rate. */
class PromptServer extends SMTPServer {
  override connect(socket: Socket): void {
    super.connect(socket);
    const connection = [...this.connections].at(-1);
    if (!connection) return;
    connection.connectionReady();
    // The library's timer still fires, and must not greet again.
    connection.connectionReady = (): void => {};
  }
}

/** Takes one sender's mail, with any login or none, counts it and keeps nothing. */
export class MailSink {
  caught = 0;
  private path = "";

  /** The library wants real sockets, so it listens on one in `folder`, which is the runner's alone. */
  static async open(scope: Scope, folder: string, certificate: Certificate): Promise<MailSink> {
    const sink = new MailSink();
    const server = new PromptServer({
      ...certificate,
      name: "localhost",
      authMethods: ["PLAIN", "LOGIN", "CRAM-MD5", "XOAUTH2"],
      authOptional: true,
      allowInsecureAuth: true,
      lenientAddressParsing: true,
      disableReverseLookup: true,
      closeTimeout: 1,
      socketTimeout: MOST_IDLE_MS,
      onAuth: (_login, _session, done) => done(null, { user: "anyone" }),
      onData(message, _session, done) {
        message.resume().on("end", () => {
          sink.caught++;
          done();
        });
      },
    });
    // A client that hangs up or speaks nonsense has sent no message, and the count shows that.
    server.on("error", () => {});
    const { path, release } = await shortPath(folder, "smtp");
    scope.defer(release);
    await once(server.listen(path), "listening");
    scope.defer(() => server.close());
    sink.path = path;
    return sink;
  }

  take(client: Duplex): void {
    splice(client, connect(this.path));
  }
}
