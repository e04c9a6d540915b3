import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { RelationNames } from "../../names.ts";
import type { StagedTable } from "../stage.ts";
import type { DamageTrace } from "../trace.ts";
import type { UnstagedDerivation } from "./derivations.ts";

/** A table in which a trigger's values may be wrong after the patch, although no row can be named. */
export interface TableDoubt {
  /** schema.name */
  table: string;
  reason: string;
}

/** A trigger that later work fired saw the damaged rows, and may have worked its value out from them. */
export interface LaterWork {
  /** The OIDs of the tables whose rows it wrote. */
  tables: ReadonlySet<number>;
  /** A condition on the live row `t`: it may have written that. */
  wroteRow: string;
}

export function laterWorkIn({ database, later }: DamageTrace, names: RelationNames): LaterWork {
  const tables = [...(later.tallies.get(database)?.values() ?? [])]
    .filter(({ inserted, updated, deleted }) => inserted + updated + deleted > 0)
    .flatMap(({ id }) => names.ofFile(database, id)?.ancestry ?? []);
  return {
    tables: new Set(tables.map(({ oid }) => oid)),
    wroteRow:
      later.oldestXid === undefined
        ? "false"
        : `pg_catalog.age(t.xmin) between 0 and pg_catalog.age('${later.oldestXid}'::xid)`,
  };
}

export const ONLY_PART = "the patch undoes only part of that work";
export const SINCE_DAMAGE = "later work may have derived it from the damaged rows";

/** Some of its damage stays, or later work has written the same rows. */
export async function isUneven(session: SqlSession, { rows }: StagedTable): Promise<boolean> {
  const left = await session.query(`select from ${rows} where conflict is not null or written is not null limit 1`);
  return left.rows.length > 0;
}

export function doubtOf(label: string, what: string, because: string): string {
  return `check ${what}: ${label} may keep it, and ${because}`;
}

/** The tables without damage of their own that hold values derived from restored rows. */
export async function findTableDoubts(
  session: SqlSession,
  unstaged: readonly UnstagedDerivation[],
  restoring: readonly StagedTable[],
  later: LaterWork,
): Promise<TableDoubt[]> {
  const restored = new Set(restoring);
  const doubts: TableDoubt[] = [];
  const add = (table: string, label: string, because: string): number =>
    doubts.push({ table, reason: doubtOf(label, "this table", because) });
  for (const { label, source, target } of unstaged.filter(({ source }) => restored.has(source))) {
    if (target.isUnseen)
      add(target.name, label, "the WAL does not show its rows, so the patch leaves them as they are");
    else if (later.tables.has(target.oid)) add(target.name, label, SINCE_DAMAGE);
    else if (await isUneven(session, source)) add(target.name, label, ONLY_PART);
  }
  return doubts;
}
