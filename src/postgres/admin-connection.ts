import { type Lsn, parseLsn } from "../core/lsn.ts";
import { findLogin, type Login } from "./login.ts";
import { queryOnce, type Server } from "./server.ts";

/** Puts questions to a copy's server, finding a way in the first time. */
export class AdminConnection {
  login: Login | undefined;

  /** `database` is tried when the usual ones are gone. */
  constructor(
    private readonly address: Omit<Server, "user">,
    private readonly database: string,
  ) {}

  async entrance(): Promise<{ server: Server; database: string }> {
    this.login ??= await findLogin(this.address, this.database);
    return { server: { ...this.address, user: this.login.user }, database: this.login.database };
  }

  async query(sql: string): Promise<Record<string, unknown>> {
    const { server, database } = await this.entrance();
    return (await queryOnce(server, database, sql)).rows[0];
  }

  async position(): Promise<{ lsn: Lsn; promoted: boolean }> {
    const row = await this.query(
      "select pg_catalog.pg_last_wal_replay_lsn() as lsn, pg_catalog.pg_is_in_recovery() as recovering",
    );
    return { lsn: parseLsn(String(row.lsn)) ?? 0n, promoted: !row.recovering };
  }
}
