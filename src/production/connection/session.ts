import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { codeOf } from "../../core/errors.ts";
import { batch } from "../../postgres/sql-session.ts";

/** Every setting is local, so that none stays behind on a connection that a pooler lends to somebody else. */
const BEGIN = `begin isolation level read committed, read only;
  set local lock_timeout = '1ms';
  set local statement_timeout = '3s';
  set local idle_in_transaction_session_timeout = '10s';
  set local max_parallel_workers_per_gather = 0;
  set local jit = off;
  set local client_encoding = 'UTF8'`;

/** Autovacuum locks a catalog for a moment when it truncates it. Between tries no lock is held or waited for. */
const [TRIES, PAUSE_MS] = [3, 200];

/** After this long, only what a drill cannot do without is asked. */
const OPTIONAL_MS = 10_000;
/** A proxy may keep its end of the connection open, and the answers are in by then. */
const FAREWELL_MS = 1000;

/** One read-only transaction in production. It uses the simple protocol, which any pooler passes on. */
export class ProductionSession {
  /** What `optional` had to go without, and why. */
  readonly unanswered: string[] = [];
  private readonly begunAt = performance.now();

  private constructor(
    private readonly client: pg.Client,
    readonly address: string,
  ) {}

  static async around<T>(
    client: pg.Client,
    address: string,
    work: (session: ProductionSession) => Promise<T>,
  ): Promise<T> {
    try {
      await client.query(BEGIN);
      return await work(new ProductionSession(client, address));
    } finally {
      // A pooler would close its server's connection if we left in mid-transaction. On a lost one both fail, harmlessly.
      await Promise.allSettled([client.query("rollback")]);
      await Promise.race([client.end(), sleep(FAREWELL_MS, undefined, { ref: false })]);
    }
  }

  static isLockTimeout(error: unknown): boolean {
    return codeOf(error) === "55P03";
  }

  /** Nothing that a user has defined can stand in for a built-in name, unless `search_path` is what is asked about. */
  async rows<Row>(text: string, { keepsSearchPath = false } = {}): Promise<Row[]> {
    const path = keepsSearchPath ? [] : ["set local search_path = pg_catalog, pg_temp"];
    const undo = "rollback to savepoint question; release savepoint question";
    for (let tried = 1; ; tried++) {
      try {
        const results = await batch(this.client, ["savepoint question", ...path, text, undo].join(";\n"));
        return results.at(-3)?.rows ?? [];
      } catch (error) {
        if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
        await this.client.query(undo);
        if (tried === TRIES || !ProductionSession.isLockTimeout(error)) throw error;
        await sleep(PAUSE_MS);
      }
    }
  }

  async one<Row>(text: string): Promise<Row> {
    return (await this.rows<Row>(text))[0] as Row;
  }

  /** Undefined if the server refuses or is too slow, which must not cost the answers that matter more. */
  async optional<T>(what: string, ask: () => Promise<T>): Promise<T | undefined> {
    if (performance.now() - this.begunAt > OPTIONAL_MS) return void this.unanswered.push(`${what} (it was too slow)`);
    try {
      return await ask();
    } catch (error) {
      if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
      this.unanswered.push(`${what} (${error.message})`);
      return undefined;
    }
  }
}
