import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { borrowFunctions } from "../../../checks/integrity/tools.ts";
import { withScope } from "../../../core/scope.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { slotsOn } from "../../../wal/data-page.ts";
import type { WalHistory } from "../../../wal/follow.ts";
import { columnsOf, tupleOn } from "../../../wal/tuple.ts";
import { inRunsOf, TABLES_IN_SUBTRANSACTION } from "../../grouping.ts";
import { writePrivateFile } from "../private-file.ts";
import type { DamageTrace } from "../trace.ts";
import { keyText, readStorage } from "./columns.ts";
import { unifyEqualKeys } from "./equal-keys.ts";
import type { KeyWatch } from "./watch.ts";
import { readLaterWrites } from "./writes.ts";

const TABLES = {
  salvage_writes:
    'watch int, xid int8, key text collate "C", arrived bool, columns int2[], came_from text collate "C", nth int8',
  salvage_commits: "xid int8, after_steps int",
  salvage_keys: 'watch int, n int8, key text collate "C"',
};

/** A query for what was done, after a row's damage, to the key that this watch has for it: `n`, `arrived`, `columns`. */
export function laterWritesOn({ id, staged }: KeyWatch): string {
  return `select n, arrived, columns from salvage_keys join salvage_writes using (watch, key)
    join salvage_commits using (xid) join ${staged.rows} using (n) where watch = ${id} and after_steps > since`;
}

/** A query for the `n` of this watch's keys that a row has taken since a step. */
export function takenSince({ id }: KeyWatch, step: number): string {
  return `select n from salvage_keys join salvage_writes using (watch, key) join salvage_commits using (xid)
    where watch = ${id} and arrived and after_steps > ${step}`;
}

/**
 * A query for the `n` of rows that an earlier step had damaged under another key, before someone gave them this one.
 * `watches` are the table's own, and then that of its old keys. One row's changes of key follow each other in the WAL.
 */
export function rekeyedBetweenSteps(watches: readonly [KeyWatch, ...KeyWatch[]]): string {
  const [{ id, staged }] = watches;
  return `with recursive rekeys as materialized (
      select came_from, key, after_steps, nth from salvage_writes join salvage_commits using (xid) where watch = ${id} and came_from is not null),
    held(key, steps, nth) as (
      select key, since + 1, 0::int8 from salvage_keys join ${staged.rows} using (n)
      where watch = ${id} and (undo <> 'insert' or interleaved) and key in (select came_from from rekeys)
      union select r.key, after_steps, r.nth from held h join rekeys r on came_from = h.key and after_steps >= steps and r.nth > h.nth)
    select n from held join salvage_keys using (key) join ${staged.rows} using (n)
    where watch in (${watches.map((watch) => watch.id)}) and steps <= since`;
}

/** Fills the temporary tables that those queries read. */
export function loadLaterWrites(
  session: SqlSession,
  watches: readonly KeyWatch[],
  { wal, trace, sandbox, scratchDir }: { wal: WalHistory; trace: DamageTrace; sandbox: Sandbox; scratchDir: string },
): Promise<void> {
  const writeTable = (
    table: keyof typeof TABLES,
    rows: (add: (line: string) => void) => Promise<void>,
  ): Promise<void> => writePrivateFile(join(scratchDir, table), rows);
  return withScope(async (scope) => {
    const scratch = openSync(join(scratchDir, "mirror"), "wx+", 0o600);
    scope.defer(() => closeSync(scratch));
    let rekeys = 0;
    await writeTable("salvage_writes", (addWrite) =>
      writeTable("salvage_commits", (addCommit) =>
        readLaterWrites(wal, trace, watches, {
          scratch,
          sinks: {
            write: (watch, xid, key, arrived, columns) =>
              addWrite(`${watch}\t${xid}\t${key}\t${arrived}\t${columns ? `{${columns}}` : "\\N"}\t\\N\t\\N\n`),
            rekey: (watch, xid, from, to) => addWrite(`${watch}\t${xid}\t${to}\ttrue\t\\N\t${from}\t${++rekeys}\n`),
            commit: (xid, afterSteps) => addCommit(`${xid}\t${afterSteps}\n`),
          },
        }),
      ),
    );
    const prefix = await borrowFunctions(session);
    await writeTable("salvage_keys", async (add) => {
      for (const run of inRunsOf(TABLES_IN_SUBTRANSACTION, watches)) {
        await session.client.query("savepoint spelling");
        for (const watch of run) await spellKeys(session, watch, `pg_catalog.${prefix}get_raw_page_fork`, add);
        // Unlike DROP TABLE, this gives the locks back.
        await session.client.query("rollback to spelling; release spelling");
      }
    });
    for (const [table, columns] of Object.entries(TABLES)) {
      await sandbox.put(join(scratchDir, table), table);
      const path = pg.escapeLiteral(`${sandbox.paths.work}/${table}`);
      await session.client.query(
        `create temp table ${table} (${columns}); copy ${table} from ${path}; analyze ${table}`,
      );
    }
    // Each watch asks for its own rows only.
    await session.client.query(
      "create index on salvage_writes (watch); create index on salvage_keys (watch); create index on salvage_commits (xid)",
    );
    await unifyEqualKeys(session, watches);
  });
}

/** Has PostgreSQL store the damaged rows' keys and reads the pages back, so that a key of any type is spelled as in the WAL. */
async function spellKeys(
  session: SqlSession,
  { id, key, keys }: KeyWatch,
  readPage: string,
  add: (line: string) => void,
): Promise<void> {
  const table = `pg_temp.salvage_spelling_${id}`;
  const typed = key.map(({ baseType }, n) => `k${n}::${baseType} as k${n}`);
  await session.query(`create table ${table} as select n, ${typed.join(", ")} from (${keys}) keys`);
  const { oid } = await session.one<{ oid: number }>(`select '${table}'::regclass::oid`);
  const columns = (await readStorage(session, { oid, parts: [oid] })).get(oid) ?? [];
  const places = key.map((_, n) => n + 1);
  const pages = `select ${readPage}('${table}', 'main', block) from generate_series(0,
    (pg_relation_size('${table}') / current_setting('block_size')::int)::int - 1) block`;
  await session.stream<[Buffer]>(pages, ([page]) => {
    for (let slot = 1; slot <= slotsOn(page); slot++) {
      const values = columnsOf(tupleOn(page, slot) as Buffer, columns);
      const text = keyText(values, columns, places);
      if (text !== undefined) add(`${id}\t${values[0]?.readBigInt64LE()}\t${text}\n`);
    }
  });
}
