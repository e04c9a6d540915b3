import { codeOf } from "../core/errors.ts";
import type { Scope } from "../core/scope.ts";
import type { Server } from "../postgres/server.ts";
import { Session, type SessionOptions } from "./session.ts";

export interface Database {
  name: string;
  allowsConnections: boolean;
  /** False after an interrupted DROP DATABASE: it can only be dropped again. */
  valid: boolean;
}

/** A session for questions about the whole cluster. Even `postgres` may have been dropped or closed. */
export async function openAnywhere(
  scope: Scope,
  server: Server,
  preferred: string[],
  options: SessionOptions,
): Promise<Session> {
  let failure: unknown;
  for (const database of new Set([...preferred, "postgres", "template1"])) {
    try {
      return await Session.open(scope, server, database, options);
    } catch (error) {
      if (failure === undefined || codeOf(failure) === "3D000") failure = error;
    }
  }
  throw failure;
}

export function listDatabases(session: Session): Promise<Database[]> {
  return session.catalog<Database>(
    `select datname as name, datallowconn as "allowsConnections", datconnlimit <> -2 as valid from pg_database order by 1`,
  );
}
