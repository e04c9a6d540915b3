import type pg from "pg";
import { withScope } from "../../core/scope.ts";
import { listDatabases } from "../../postgres/catalog/databases.ts";
import type { Server } from "../../postgres/server.ts";
import { inDatabase, SqlSession } from "../../postgres/sql-session.ts";

/** The rows of a catalog query, from each database in which `condition` holds. A load's errors name no database. */
export function askEveryDatabase<Row extends pg.QueryResultRow>(
  server: Server,
  signal: AbortSignal,
  sql: string,
  condition = "true",
): Promise<Row[]> {
  return inEveryDatabase(server, signal, async (session) =>
    (await session.catalog(`select where ${condition}`)).length > 0 ? session.catalog<Row>(sql) : [],
  );
}

/** Lends a read-only session in each, and joins what they find. */
export async function inEveryDatabase<T>(
  server: Server,
  signal: AbortSignal,
  find: (session: SqlSession) => Promise<T[]>,
): Promise<T[]> {
  const databases = await inDatabase(server, "template1", signal, listDatabases);
  const found: T[][] = [];
  for (const { nameBytes } of databases.filter(({ allowsConnections }) => allowsConnections))
    found.push(await withScope(async (scope) => find(await SqlSession.open(scope, server, nameBytes, { signal }))));
  return found.flat();
}
