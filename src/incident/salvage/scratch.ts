import { batch, type SqlSession } from "../../postgres/sql-session.ts";

/** No plan can be slow on fewer rows, and no scan on as many dead ones. */
export const FEW_ROWS = 500;

/**
 * A temporary table that serves one damaged table after another. Each TRUNCATE and ANALYZE has the server go through
 * its caches, which grow with the tables, so a few rows go without.
 */
export class ScratchTable {
  private written = 0;

  constructor(
    private readonly session: SqlSession,
    private readonly name: string,
  ) {}

  /** Replaces its rows with those that the statements insert, and returns how many they are. */
  async refill(statements: readonly string[]): Promise<number> {
    const { session, name } = this;
    const isFull = this.written >= FEW_ROWS;
    const results = await batch(
      session.client,
      [`${isFull ? "truncate" : "delete from"} ${name}`, ...statements].join(";"),
    );
    const rows = results.slice(1).reduce((sum, { rowCount }) => sum + (rowCount ?? 0), 0);
    this.written = rows + (isFull ? 0 : this.written);
    if (rows >= FEW_ROWS) await session.client.query(`analyze ${name}`);
    return rows;
  }
}
