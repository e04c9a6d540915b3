import type { Duplex } from "node:stream";
import pg from "pg";
import type { DrillError } from "../core/errors.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** A PostgreSQL server that is running in a sandbox. */
export interface Server {
  readonly sandbox: Sandbox;
  readonly port: number;
  /** A superuser that may log in. */
  readonly user: string;
  readonly major: number;
  /** Inside the sandbox. */
  readonly dataDir: string;
  /** Stopped partway through recovery: read-only, blind to unlogged tables, and holding in-flight transactions' locks. */
  readonly paused: boolean;
  /** Sees each error of a user's query before it is blamed on the query, and may throw its own. No function may hide one. */
  readonly onQueryError?: (error: unknown) => void;
  /** Settles once the server has exited, with the reason. */
  readonly exited?: Promise<DrillError>;
}

/** Sent at start-up, where they outrank whatever ALTER ROLE and ALTER DATABASE stored in the backup. */
const SESSION_SETTINGS: Record<string, string> = {
  role: "none",
  statement_timeout: "0",
  lock_timeout: "0",
  idle_in_transaction_session_timeout: "0",
  default_transaction_read_only: "off",
  default_transaction_isolation: "read\\ committed",
  session_preload_libraries: "",
  local_preload_libraries: "",
  ignore_checksum_failure: "off",
  zero_damaged_pages: "off",
  row_security: "off",
  standard_conforming_strings: "on",
  DateStyle: "ISO",
  lc_messages: "C",
  log_statement: "none",
  log_min_duration_statement: "-1",
  // What a session logs is withheld from postgres.log, so it need not be written.
  log_min_messages: "panic",
  log_min_error_statement: "panic",
};

/** In the form of PGOPTIONS. */
function startUpOptions(major: number): string {
  const settings = {
    ...SESSION_SETTINGS,
    ...(major >= 14 && { idle_session_timeout: "0" }),
    ...(major >= 17 && { event_triggers: "off", transaction_timeout: "0" }),
  };
  return Object.entries(settings)
    .map(([name, value]) => `-c ${name}=${value}`)
    .join(" ");
}

/** The variables with which psql or pg_dump in the sandbox get such a session. */
export function clientEnvironment({ sandbox, port, user, major }: Server, database: string): Record<string, string> {
  return {
    PGHOST: sandbox.paths.sockets,
    PGPORT: String(port),
    PGUSER: user,
    PGDATABASE: database,
    PGOPTIONS: `${startUpOptions(major)} -c client_min_messages=error`,
  };
}

/** An application's own way in. It is asked for its password only if the server wants one. */
export interface RoleLogin {
  user: string;
  password(): string;
  options: string;
}

/** node-postgres expects to open the socket itself; this one is open already. */
export function asUnopened(stream: Duplex): Duplex {
  return Object.assign(stream, {
    setNoDelay: () => stream,
    connect: () => queueMicrotask(() => stream.emit("connect")),
  });
}

/**
 * A superuser session, unless `login` is given. Every option is set, because node-postgres fills gaps from PG* variables
 * meant for production.
 */
export async function connect(server: Server, database: string | Buffer, login?: RoleLogin): Promise<pg.Client> {
  const stream = await server.sandbox.connect(server.port);
  const config = {
    stream: () => asUnopened(stream),
    host: "sandbox",
    port: server.port,
    user: server.user,
    database: typeof database === "string" ? database : sendAsBytes(stream, database),
    password: "unused",
    ssl: false,
    sslnegotiation: "postgres" as const,
    replication: "false",
    application_name: "pgrehearse",
    client_encoding: "UTF8",
    connectionTimeoutMillis: 120_000,
    options: startUpOptions(server.major),
    ...login,
  };
  const client = new pg.Client(config);
  // A lost connection also fails the query in flight, which is where it is handled.
  client.on("error", () => {});
  try {
    await client.connect();
  } catch (error) {
    stream.destroy();
    throw error;
  }
  return client;
}

/**
 * A database's name may be in any encoding, but node-postgres sends only UTF-8. Returns a placeholder of the same
 * length, which is overwritten in the start-up packet.
 */
function sendAsBytes(stream: Duplex, name: Buffer): string {
  const placeholder = "?".repeat(name.length);
  const { write } = stream;
  stream.write = (packet: Buffer): boolean => {
    stream.write = write;
    name.copy(packet, packet.indexOf(`${placeholder}\0`, packet.indexOf(`\0database\0${placeholder}\0`)));
    return stream.write(packet);
  };
  return placeholder;
}

export async function withClient<T>(
  server: Server,
  database: string,
  work: (client: pg.Client) => Promise<T>,
): Promise<T> {
  const client = await connect(server, database);
  try {
    return await work(client);
  } finally {
    await client.end();
  }
}

/** One statement on a connection of its own. */
export function queryOnce(server: Server, database: string, sql: string): Promise<pg.QueryResult> {
  return withClient(server, database, (client) => client.query(sql));
}
