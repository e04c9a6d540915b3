import { isUtf8 } from "node:buffer";
import { codeOf } from "../../core/errors.ts";
import type { Scope } from "../../core/scope.ts";
import type { Server } from "../server.ts";
import { SqlSession, type SqlSessionOptions } from "../sql-session.ts";

export interface Database {
  oid: number;
  /** For people: a name that is not UTF-8 has its other bytes as `\351`. */
  name: string;
  nameBytes: Buffer;
  allowsConnections: boolean;
  /** False after an interrupted DROP DATABASE: it can only be dropped again. */
  valid: boolean;
}

/** A session for questions about the whole cluster. Even `postgres` may have been dropped or closed. */
export async function openAnywhere(
  scope: Scope,
  server: Server,
  preferred: string[],
  options: SqlSessionOptions,
): Promise<SqlSession> {
  let failure: unknown;
  for (const database of new Set([...preferred, "postgres", "template1"])) {
    try {
      return await SqlSession.open(scope, server, database, options);
    } catch (error) {
      if (failure === undefined || codeOf(failure) === "3D000") failure = error;
    }
  }
  throw failure;
}

export async function listDatabases(session: SqlSession): Promise<Database[]> {
  // Each name is in the encoding of the database it was created from, so it must be neither converted nor validated.
  const rows = await session.catalog<Database>(`
    select oid, bytes as "nameBytes", encode(bytes, 'escape') as name, datallowconn as "allowsConnections",
      datconnlimit <> -2 as valid
    from pg_database, decode(replace(datname, '\\', '\\\\'), 'escape') bytes order by datname`);
  return rows.map((row) => (isUtf8(row.nameBytes) ? { ...row, name: row.nameBytes.toString() } : row));
}
