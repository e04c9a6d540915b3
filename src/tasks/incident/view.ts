import pg from "pg";
import { codeOf } from "../../core/errors.ts";
import { isBarredByRecovery } from "../../postgres/query-errors.ts";
import { type Server, withClient } from "../../postgres/server.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { ReplayedServer, RestoredCluster } from "../../recovery/physical/cluster.ts";
import type { StopLookup } from "../../recovery/physical/feed/feed.ts";
import { type Relation, readRelations } from "./names.ts";

/**
 * Moves the copy to a point and reads it there. If it cannot answer while paused, `read` runs again on a promoted
 * fork; `isSettled` tells that of an answer that does not throw.
 */
export async function viewAt<T>(
  copy: RestoredCluster,
  destination: StopLookup,
  read: (arrival: ReplayedServer) => Promise<T>,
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
export async function openAt(copy: RestoredCluster, destination: StopLookup): Promise<ReplayedServer> {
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
export async function databasesOf({ server, database }: ReplayedServer): Promise<Map<number, string>> {
  const query = "select oid, datname from pg_catalog.pg_database where datallowconn";
  const { rows } = await withClient(server, database, (client) => client.query(query));
  return new Map(rows.map(({ oid, datname }) => [oid, datname]));
}
