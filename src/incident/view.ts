import pg from "pg";
import { isBarredByRecovery } from "../checks/faults.ts";
import { inDatabase } from "../checks/session.ts";
import { codeOf } from "../core/errors.ts";
import type { Arrival, Copy } from "../recovery/copy.ts";
import type { Destination } from "../recovery/feed/feed.ts";
import { type Server, withClient } from "../sandbox/server.ts";
import { type Relation, readRelations } from "./names.ts";

/**
 * Moves the copy to a point and reads it there. If it cannot answer while paused, `read` runs again on a promoted
 * fork; `isSettled` tells that of an answer that does not throw.
 */
export async function viewAt<T>(
  copy: Copy,
  destination: Destination,
  read: (arrival: Arrival) => Promise<T>,
  isSettled: (answer: T) => boolean = () => true,
): Promise<T> {
  const paused = await copy.advanceTo(destination);
  if (paused) {
    try {
      const answer = await read(paused);
      if (isSettled(answer)) return answer;
    } catch (error) {
      if (!isBarredByRecovery(error)) throw error;
    }
  }
  const fork = await copy.fork();
  const answer = await read(await openAt(fork, destination));
  await fork.discard();
  return answer;
}

/** Promotes a copy and rolls back its prepared transactions, whose locks nobody would ever release. */
export async function openAt(copy: Copy, destination: Destination): Promise<Arrival> {
  const arrival = await copy.promoteAt(destination);
  const ask = (database: string, sql: string): Promise<pg.QueryResult> =>
    withClient(arrival.server, database, (client) => client.query(sql));
  const { rows } = await ask(arrival.database, "select gid, database from pg_catalog.pg_prepared_xacts");
  for (const { gid, database } of rows) await ask(database, `rollback prepared ${pg.escapeLiteral(gid)}`);
  return arrival;
}

export function isMissingDatabase(error: unknown): boolean {
  return /^(3D000|55000)$/.test(codeOf(error) ?? "");
}

/** A database that does not exist at this point has no tables. */
export function relationsIn(server: Server, database: string, signal: AbortSignal): Promise<Relation[]> {
  return inDatabase(server, database, signal, readRelations).catch((error: unknown) =>
    isMissingDatabase(error) ? [] : Promise.reject(error),
  );
}

/** By OID. */
export async function databasesOf({ server, database }: Arrival): Promise<Map<number, string>> {
  const query = "select oid, datname from pg_catalog.pg_database where datallowconn";
  const { rows } = await withClient(server, database, (client) => client.query(query));
  return new Map(rows.map(({ oid, datname }) => [oid, datname]));
}
