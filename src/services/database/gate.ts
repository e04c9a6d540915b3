import type { Duplex } from "node:stream";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { type DrillError, messageOf } from "../../core/errors.ts";
import type { Server } from "../../postgres/server.ts";
import type { ServiceSpec } from "../../spec/services.ts";
import { splice } from "../network/gateway.ts";
import type { Certificate } from "../sinks/certificate.ts";
import { describeServiceError, errorResponse, faultBehind, watchForErrors } from "./server-errors.ts";

const REQUEST = { cancel: 80_877_102, tls: 80_877_103, gss: 80_877_104 };
/** PostgreSQL's own limit. */
const MOST_START_UP_BYTES = 10_004;

/**
 * The services' only way to the copy. The copy trusts the runner, so this passes on a connection only if it asks for
 * its service's own role. All else about the login is for the copy to decide.
 */
export class DatabaseGate {
  /** Something that a service asked of the copy failed for want of a library, memory or disk. */
  fault: DrillError | null = null;
  private latest: { text: string; atMs: number } | undefined;
  private readonly secureContext: SecureContext;

  constructor(
    private readonly server: Server,
    private readonly services: readonly ServiceSpec[],
    certificate: Certificate,
  ) {
    this.secureContext = createSecureContext(certificate);
  }

  /** A sentence on the copy's latest error since that `performance.now()`, with a space in front; or nothing. */
  complaintSince(sinceMs: number): string {
    return this.latest && this.latest.atMs >= sinceMs ? ` ${this.latest.text}` : "";
  }

  take(client: Duplex, service: ServiceSpec | undefined): void {
    this.admit(client, service).catch((error: unknown) => {
      this.note(service, messageOf(error).replace(/\.$/, ""));
      client.destroy();
    });
  }

  private async admit(plain: Duplex, service: ServiceSpec | undefined): Promise<void> {
    const { client, packet } = await this.negotiate(plain);
    if (!packet) return void client.resume().end();
    const refusal = packet.readUInt32BE(4) === REQUEST.cancel ? null : this.refusalOf(usersIn(packet), service);
    if (refusal) {
      this.note(service, refusal);
      return void client.resume().end(errorResponse("28000", `pgrehearse: ${refusal}`));
    }
    const copy = await this.server.sandbox.connect(this.server.port);
    if (client.destroyed) return void copy.destroy();
    copy.write(packet);
    splice(client, copy);
    copy.on(
      "data",
      watchForErrors((error) => {
        this.note(service, describeServiceError(error));
        this.fault ??= faultBehind(error, databaseIn(packet));
      }),
    );
  }

  /** Answers requests for encryption. There is no packet if the client left first, as one that only tests the port does. */
  private async negotiate(plain: Duplex): Promise<{ client: Duplex; packet: Buffer | null }> {
    for (let client = plain; ; ) {
      const packet = await readPacket(client);
      const code = packet?.readUInt32BE(4);
      if (code !== REQUEST.tls && code !== REQUEST.gss) return { client, packet };
      const isAgreed = code === REQUEST.tls && client === plain;
      client.write(isAgreed ? "S" : "N");
      if (!isAgreed) continue;
      client = new TLSSocket(plain, { isServer: true, secureContext: this.secureContext });
      client.on("error", () => plain.destroy());
    }
  }

  /** A connection that cannot be traced to a service gets only what any of them could. */
  private refusalOf(users: string[], service: ServiceSpec | undefined): string | null {
    const isOpenToAll = ({ role, password }: ServiceSpec): boolean =>
      password !== undefined || this.services.every((each) => each.role === role);
    const roles = (service ? [service] : this.services.filter(isOpenToAll)).flatMap(({ role }) => role ?? []);
    if (users.length === 1 && roles.includes(users[0] as string)) return null;
    if (!service) return "the connection is not from a service with that role";
    return service.role ? `it may connect only as its role, "${service.role}"` : "it has no role in the drill file";
  }

  private note(service: ServiceSpec | undefined, error: string): void {
    const text = `The database's last error${service ? ` to "${service.name}"` : ""}: ${error}.`;
    this.latest = { text, atMs: performance.now() };
  }
}

/** Every value that a start-up packet gives for a key. The server would take the last. */
function valuesIn(packet: Buffer, key: string): string[] {
  const words = String(packet.subarray(8)).split("\0");
  return words.filter((_, at) => at % 2 === 1 && words[at - 1] === key);
}

/** Before version 3 of the protocol, the user's name lay elsewhere in the packet. */
function usersIn(packet: Buffer): string[] {
  return packet.readUInt16BE(4) === 3 ? valuesIn(packet, "user") : [];
}

function databaseIn(packet: Buffer): string {
  return valuesIn(packet, "database").at(-1) ?? usersIn(packet).join();
}

async function readPacket(client: Duplex): Promise<Buffer | null> {
  const header = await readBytes(client, 4);
  const length = header?.readUInt32BE() ?? 0;
  const rest = length >= 8 && length <= MOST_START_UP_BYTES ? await readBytes(client, length - 4) : null;
  return header && rest && Buffer.concat([header, rest]);
}

/** Leaves what follows in the stream. */
function readBytes(stream: Duplex, length: number): Promise<Buffer | null> {
  return new Promise((resolve) => {
    const attempt = (): void => {
      const bytes: Buffer | null = stream.read(length);
      if (!bytes && stream.readable) return;
      stream.off("readable", attempt).off("end", attempt).off("close", attempt);
      resolve(bytes?.length === length ? bytes : null);
    };
    stream.on("readable", attempt).on("end", attempt).on("close", attempt);
    attempt();
  });
}
