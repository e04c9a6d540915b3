import { batch, type SqlSession } from "../../postgres/sql-session.ts";

/** No plan can be slow on fewer rows. */
const WORTH_ANALYZING = 500;

/**
 * Replaces the rows of a temporary table that serves one damaged table after another. Each ANALYZE leaves dead statistics
 * that every later one in the transaction must step over, so a few rows go without.
 */
export async function refill(session: SqlSession, table: string, statements: readonly string[]): Promise<void> {
  const results = await batch(session.client, [`truncate ${table}`, ...statements].join(";"));
  const rows = results.reduce((sum, { rowCount }) => sum + (rowCount ?? 0), 0);
  if (rows >= WORTH_ANALYZING) await session.client.query(`analyze ${table}`);
}
