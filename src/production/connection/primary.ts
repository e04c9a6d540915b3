import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { join } from "node:path";
import pg from "pg";
import { codeOf, DrillError, messageOf } from "../../core/errors.ts";
import { formatDuration } from "../../core/units.ts";
import { type ProductionHost, type ProductionUrl, parseProductionUrl } from "../../spec/production-url.ts";
import { CANNOT_CONNECT_NOW, type Endpoint, LoginRefused, logIn } from "./log-in.ts";
import { ProductionSession } from "./session.ts";

const CONNECT_MS = 10_000;
/** For all the questions together. The server's own timeouts are shorter; this one is for a server that has frozen. */
const SESSION_MS = 20_000;

const HINTS = {
  other:
    "This says nothing about the backup. Check the drill file's production: URL, and test it with pgrehearse doctor DRILL.",
  standby:
    "A standby cannot tell what the primary has committed or archived. Name the primary, or list every host, as in postgresql://USER@db1,db2/postgres.",
  lock: "pgrehearse waits for no lock in production. Run it again once that lock is released.",
};

/** The drill file's `production`, and the folder that its relative paths start at. */
export interface ProductionAddress {
  url: string;
  folder: string;
}

class IsStandby extends Error {}

/**
 * Lends `ask` one read-only transaction on the first of the URL's hosts that is a primary.
 * Whatever keeps that from working is thrown as `production-unavailable`.
 */
export async function onPrimary<T>(
  { url: written, folder }: ProductionAddress,
  signal: AbortSignal,
  ask: (session: ProductionSession) => Promise<T>,
): Promise<T> {
  const url = parseProductionUrl(written);
  const faults: [where: ProductionHost, error: unknown][] = [];
  for (const host of url.hosts) {
    const sockets = await within(connectMs(url), signal, () => socketsOf(host)).catch((error: unknown) => {
      faults.push([host, error]);
      return [];
    });
    for (const socket of sockets) {
      try {
        return await onEndpoint({ ...host, url, folder, socket }, signal, ask);
      } catch (error) {
        if (error instanceof DrillError) throw error;
        faults.push([host, error]);
        const isRefused = error instanceof LoginRefused || error instanceof pg.DatabaseError;
        if (isRefused && codeOf(error) !== CANNOT_CONNECT_NOW) throw unavailable(faults);
      }
    }
  }
  throw unavailable(faults);
}

async function onEndpoint<T>(
  endpoint: Endpoint,
  outer: AbortSignal,
  ask: (session: ProductionSession) => Promise<T>,
): Promise<T> {
  outer.throwIfAborted();
  const hangUp = new AbortController();
  try {
    const client = await within(connectMs(endpoint.url), outer, () => logIn(endpoint, hangUp.signal));
    return await within(SESSION_MS, outer, () =>
      ProductionSession.around(client, nameOf(endpoint), async (session) => {
        const { isStandby } = await session.one<{ isStandby: boolean }>(
          'select pg_catalog.pg_is_in_recovery() as "isStandby"',
        );
        if (isStandby) throw new IsStandby("it is a standby");
        return ask(session);
      }),
    );
  } finally {
    hangUp.abort();
  }
}

async function socketsOf({ host, hostaddr, port }: ProductionHost): Promise<Endpoint["socket"][]> {
  if (!hostaddr && host.startsWith("/")) return [{ path: join(host, `.s.PGSQL.${port}`) }];
  const found = await lookup(hostaddr ?? host, { all: true });
  return found.map(({ address }) => ({ host: address, port, noDelay: true }));
}

/** libpq would wait for ever by default, which no drill may. */
function connectMs({ parameters }: ProductionUrl): number {
  const seconds = Number(parameters.connect_timeout ?? 0);
  return seconds > 0 ? Math.min(seconds, 3600) * 1000 : CONNECT_MS;
}

async function within<T>(ms: number, outer: AbortSignal, work: () => Promise<T>): Promise<T> {
  outer.throwIfAborted();
  const over = new AbortController();
  const timer = setTimeout(() => over.abort(), ms);
  const cutShort = once(outer, "abort", { signal: over.signal }).then(
    () => Promise.reject(outer.reason),
    () => Promise.reject(new Error(`no answer within ${formatDuration(ms)}`)),
  );
  try {
    return await Promise.race([work(), cutShort]);
  } finally {
    clearTimeout(timer);
    over.abort();
  }
}

function nameOf({ host, port }: ProductionHost): string {
  return host.includes(":") && !host.startsWith("/") ? `[${host}]:${port}` : `${host}:${port}`;
}

function unavailable(faults: readonly [ProductionHost, unknown][]): DrillError {
  const reasons = new Set(faults.map(([host, error]) => `${nameOf(host)}: ${messageOf(error).replace(/\.$/, "")}`));
  const isLocked = faults.some(([, error]) => ProductionSession.isLockTimeout(error));
  const hint = isLocked
    ? HINTS.lock
    : faults.some(([, error]) => error instanceof IsStandby)
      ? HINTS.standby
      : HINTS.other;
  return new DrillError("production-unavailable", `Production could not be asked. ${[...reasons].join("; ")}.`, hint);
}
