import { UsageError } from "../core/errors.ts";
import { nearest } from "../core/nearest.ts";
import { hideValue } from "../core/secrets.ts";

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/** libpq's parameters that are obeyed, each with the variable that stands in for it. None of those names a server. */
const OBEYED = {
  host: null,
  hostaddr: null,
  port: null,
  dbname: null,
  options: null,
  user: "PGUSER",
  password: "PGPASSWORD",
  passfile: "PGPASSFILE",
  connect_timeout: "PGCONNECT_TIMEOUT",
  channel_binding: "PGCHANNELBINDING",
  sslmode: "PGSSLMODE",
  sslnegotiation: "PGSSLNEGOTIATION",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: null,
  sslsni: "PGSSLSNI",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
} as const;

/** These make no difference to one short session that always looks for the primary, and always names itself. */
const IGNORED = [
  ...["application_name", "fallback_application_name", "client_encoding", "sslcompression", "tcp_user_timeout"],
  ...["keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"],
  ...["target_session_attrs", "load_balance_hosts", "gssencmode"],
];

const CHOICES: Record<string, readonly string[]> = {
  sslmode: SSL_MODES,
  sslnegotiation: ["postgres", "direct"],
  channel_binding: ["disable", "prefer", "require"],
  gssencmode: ["disable", "prefer"],
  ssl_min_protocol_version: TLS_VERSIONS,
  ssl_max_protocol_version: TLS_VERSIONS,
};

export const LIBPQ_VARIABLES: string[] = Object.values(OBEYED).flatMap((name) => name ?? []);

const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^:@/]*)(?::([^@/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s;
const ENCODE = "percent-encode any @, /, ?, & or % in the password, such as %40 for @";

export type SslMode = (typeof SSL_MODES)[number];
export type ConnectionParameters = Partial<Record<keyof typeof OBEYED, string>>;

export interface ProductionHost {
  /** A name, an address or a socket's folder. */
  host: string;
  /** Where to connect, if `host` is only for the certificate and the password file. */
  hostaddr?: string;
  port: number;
}

export interface ProductionUrl {
  hosts: ProductionHost[];
  sslMode: SslMode;
  parameters: ConnectionParameters;
}

/**
 * Reads a URL as libpq does, which differs from the web's rules: there may be several hosts or none, and `+` and `#`
 * are themselves. No error quotes it, since in a malformed one any part may be a piece of the password.
 */
export function parseProductionUrl(text: string, env: NodeJS.ProcessEnv = process.env): ProductionUrl {
  const written = writtenParameters(text.trim());
  const inherited = Object.entries(OBEYED).flatMap(([name, variable]) =>
    variable && env[variable] ? [[name, env[variable]]] : [],
  );
  const parameters: Record<string, string> = { ...Object.fromEntries(inherited), ...written };
  hidePassword(parameters.password);
  hidePassword(parameters.sslpassword);
  for (const [name, choices] of Object.entries(CHOICES)) {
    if (name in parameters && !choices.includes(parameters[name] ?? ""))
      throw new UsageError(`its ${name} must be one of ${choices.join(", ")}`);
  }
  if (!/^-?\d+$/.test(parameters.connect_timeout ?? "0"))
    throw new UsageError("its connect_timeout must be a whole number of seconds");
  return { hosts: hostsOf(parameters), sslMode: sslModeOf(parameters), parameters };
}

/** Hiding a short word, such as postgres, would take it out of every sentence, and so give it away. */
export function hidePassword(password: string | undefined): void {
  if (password && !/^[a-z]{1,9}$/i.test(password)) hideValue(password);
}

/** Whether a drill file's value has a password written out, even if it is no valid URL. */
export function spellsOutPassword(written: string): boolean {
  const withoutVariables = written.replace(/:\$\{\w+\}(?=@)|password=\$\{\w+\}(?=&|$)/g, "");
  return /:.*@|password\s*=/is.test(withoutVariables.replace(/^\w+:\/\//, ""));
}

function writtenParameters(text: string): Record<string, string> {
  const parts = URL_PARTS.exec(text);
  if (!parts) throw new UsageError("it must be a URL, such as postgresql://pgrehearse@db.example.com/postgres");
  const [, user = "", password = "", authority = "", dbname = "", query = ""] = parts;
  if (`${authority}${dbname}`.includes("@") || user.includes("?"))
    throw new UsageError(`it has an @ in the wrong place; ${ENCODE}`);
  const places = authority.split(",").map((place) => {
    const [, bracketed, plain, port = ""] = /^(?:\[([^\]]+)\]|([^:[]*))(?::(.*))?$/s.exec(place) ?? [];
    if ((bracketed ?? plain) === undefined) throw new UsageError("an IPv6 address in it must be like [::1]:5432");
    return { host: bracketed ?? plain, port };
  });
  const host = places.map((place) => place.host).join();
  const port = places.map((place) => place.port).join();
  const pairs = [...Object.entries({ user, password, host, port, dbname }), ...queryPairs(query)];
  return Object.fromEntries(pairs.filter(([, value]) => value !== "").map(([name, value]) => [name, decode(value)]));
}

function queryPairs(query: string): [name: string, value: string][] {
  const known = [...Object.keys(OBEYED), ...IGNORED];
  let isAfterPassword = false;
  return query
    .split("&")
    .filter(Boolean)
    .map((pair) => {
      // JDBC's spelling, which libpq takes too.
      const [written = "", value, ...extra] = (pair === "ssl=true" ? "sslmode=require" : pair).split("=");
      if (value === undefined || extra.length > 0)
        throw new UsageError(`each of its parameters must be NAME=VALUE, with %3D for any other =; ${ENCODE}`);
      const name = decode(written);
      if (!known.includes(name)) {
        const which = isAfterPassword ? "after the password" : `"${name}"`;
        throw new UsageError(`its parameter ${which} is not supported; the nearest is "${nearest(name, known)}"`);
      }
      isAfterPassword ||= name.endsWith("password");
      return [name, value];
    });
}

function decode(text: string): string {
  try {
    if (!text.includes("%00")) return decodeURIComponent(text);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  throw new UsageError(`it has a % that encodes no character; ${ENCODE}`);
}

function hostsOf({ host, hostaddr, port = "" }: ConnectionParameters): ProductionHost[] {
  const [names, addresses, ports] = [host?.split(","), hostaddr?.split(","), port.split(",")];
  const listed = names ?? addresses ?? [""];
  if ((addresses ?? listed).length !== listed.length || ![1, listed.length].includes(ports.length))
    throw new UsageError("it must have as many ports and addresses as hosts, or one port for all");
  return listed.map((name, at) => {
    const address = addresses?.[at] || undefined;
    const number = (ports[at] ?? ports[0]) || "5432";
    if (!/^\d{1,5}$/.test(number) || Number(number) < 1 || Number(number) > 65_535)
      throw new UsageError(`its port must be a number up to 65535; ${ENCODE}`);
    if (!name && !address)
      throw new UsageError("it must name a host, or a socket's folder as in ?host=/run/postgresql; PGHOST is not used");
    return { host: name || String(address), hostaddr: address, port: Number(number) };
  });
}

function sslModeOf({ sslmode, sslrootcert, sslnegotiation }: ConnectionParameters): SslMode {
  const mode = (sslmode ?? (sslrootcert === "system" ? "verify-full" : "prefer")) as SslMode;
  if (sslrootcert === "system" && mode !== "verify-full")
    throw new UsageError("sslrootcert=system needs sslmode=verify-full");
  if (sslnegotiation === "direct" && SSL_MODES.indexOf(mode) < SSL_MODES.indexOf("require"))
    throw new UsageError("sslnegotiation=direct needs sslmode=require or stricter");
  return mode;
}
