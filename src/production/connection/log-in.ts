import { once } from "node:events";
import { connect, type NetConnectOpts, type Socket } from "node:net";
import { homedir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { connect as connectTls, TLSSocket } from "node:tls";
import pg from "pg";
import { codeOf, messageOf } from "../../core/errors.ts";
import { asUnopened } from "../../postgres/server.ts";
import { hidePassword, type ProductionHost, type ProductionUrl } from "../../spec/production-url.ts";
import { passwordInFile } from "./password-file.ts";
import { tlsOptions } from "./tls.ts";

const APPLICATION_NAME = "pgrehearse";

const SSL_REQUEST = Buffer.from([0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f]);
/** It is starting, stopping, or a standby that takes no queries. */
export const CANNOT_CONNECT_NOW = "57P03";
const BOUND_SCRAM = "SCRAM-SHA-256-PLUS";

/** One address of one of a URL's hosts. */
export interface Endpoint extends ProductionHost {
  url: ProductionUrl;
  /** What the URL's relative paths start at. */
  folder: string;
  socket: NetConnectOpts;
}

/** A server is there and will not have us. As in libpq, no other host is then tried. */
export class LoginRefused extends Error {}

/** Opens a session, with TLS and without in the order that `sslmode` gives. Aborting `signal` ends it at any time. */
export async function logIn(endpoint: Endpoint, signal: AbortSignal): Promise<pg.Client> {
  const reasons = new Set<string>();
  for (const asksForTls of tlsAttempts(endpoint)) {
    const socket = connect({ ...endpoint.socket, signal });
    // Whoever is waiting on it at the time is given the error.
    socket.on("error", () => {});
    await once(socket, "connect");
    let [isTlsDeclined, isAuthenticated] = [false, false];
    try {
      const stream = asksForTls ? await startTls(socket, endpoint, signal) : socket;
      isTlsDeclined = asksForTls && stream === socket;
      return await authenticate(stream, endpoint, () => {
        isAuthenticated = true;
      });
    } catch (error) {
      socket.destroy();
      if (signal.aborted || codeOf(error) === CANNOT_CONNECT_NOW) throw error;
      reasons.add(messageOf(error).trim());
      if (isTlsDeclined || isAuthenticated) break;
    }
  }
  throw new LoginRefused([...reasons].join("; then "));
}

function tlsAttempts({ url: { sslMode }, socket }: Endpoint): boolean[] {
  if (sslMode === "disable" || "path" in socket) return [false];
  if (sslMode === "allow") return [false, true];
  return sslMode === "prefer" ? [true, false] : [true];
}

/** Returns the socket itself if the server has no TLS and the mode can do without. */
async function startTls(socket: Socket, { url, host, folder }: Endpoint, signal: AbortSignal): Promise<Socket> {
  if (url.parameters.sslnegotiation !== "direct") {
    socket.write(SSL_REQUEST);
    const [reply] = await Promise.race([once(socket, "data"), once(socket, "end")]);
    if (String(reply) === "N" && ["allow", "prefer"].includes(url.sslMode)) return socket;
    if (String(reply) === "N") throw new Error(`the server does not support TLS, and sslmode is ${url.sslMode}`);
    if (String(reply) !== "S") throw new Error("it did not answer the request for TLS as PostgreSQL does");
  }
  const secured = connectTls({ ...(await tlsOptions(url, host, folder)), socket });
  secured.on("error", () => {});
  await once(secured, "secureConnect", { signal });
  return secured;
}

async function authenticate(stream: Socket, endpoint: Endpoint, onAuthenticated: () => void): Promise<pg.Client> {
  const { url, host, port, folder } = endpoint;
  const { user = userInfo().username, dbname: database = user, options, channel_binding: binding } = url.parameters;
  const canBind = stream instanceof TLSSocket && binding !== "disable";
  let [isBindingOffered, isServerProved] = [false, false];
  const unbound = new Error("channel_binding is require, and the server did not authenticate with it");
  const password = async (): Promise<string> => {
    if (binding === "require" && !(canBind && isBindingOffered)) throw unbound;
    const file = resolve(folder, url.parameters.passfile ?? join(homedir(), ".pgpass"));
    const found = url.parameters.password ?? (await passwordInFile(file, { host, port, database, user }));
    hidePassword(found);
    return found;
  };
  const config = {
    stream: () => asUnopened(survivingGarbage(stream)),
    password,
    ssl: false,
    sslnegotiation: "postgres" as const,
    client_encoding: "UTF8",
    enableChannelBinding: canBind,
  };
  // node-postgres would fill the start-up packet from PGOPTIONS and the like. PgBouncer refuses most settings in it.
  const startUp = { user, database, application_name: APPLICATION_NAME, ...(options && { options }) };
  const client = Object.assign(new pg.Client(config), { user, getStartupConf: () => startUp });
  // A lost connection also fails the query in flight, which is where it is handled.
  client.on("error", () => {});
  client.connection.on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    isBindingOffered = mechanisms.includes(BOUND_SCRAM);
  });
  client.connection.on("authenticationSASLFinal", () => {
    isServerProved = true;
  });
  client.connection.on("authenticationOk", onAuthenticated);
  await client.connect();
  if (binding === "require" && !isServerProved) throw unbound;
  return client;
}

/** node-postgres throws from its listener at a message that it does not know, which would end the whole process. */
function survivingGarbage(stream: Socket): Socket {
  const emit = stream.emit.bind(stream);
  stream.emit = (event: string, ...values: unknown[]): boolean => {
    if (event !== "data") return emit(event, ...values);
    try {
      return emit(event, ...values);
    } catch (error) {
      const meaning = "it is not PostgreSQL, or it wants GSSAPI or another method that is not supported";
      stream.destroy(new Error(`${meaning} (${messageOf(error)})`));
      return true;
    }
  };
  return stream;
}
