import { createHash } from "node:crypto";
import pg from "pg";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";

/**
 * The OID of the large object by which a patch knows that it has been applied. Unlike a table, that needs no privilege
 * and reaches no subscriber. Patches of the same damage share it, unless one was written after another had been applied.
 */
export async function chooseReceipt(session: SqlSession, { xids, firstCommitAt }: Salvage): Promise<number> {
  const digest = createHash("sha256").update(`${xids} ${firstCommitAt}`).digest();
  // Far from the OIDs that PostgreSQL hands out first.
  for (let oid = 2 ** 31 + (digest.readUInt32LE() >>> 2); ; oid++) {
    const taken = await session.catalog(`select from pg_largeobject_metadata where oid = ${oid}`);
    if (taken.length === 0) return oid;
  }
}

/** PL/pgSQL for the start of each later block of the patch. */
export const UNLESS_REPEATED = `if pg_catalog.current_setting('pgrehearse.repeated')::bool then
    return;
  end if;`;

/** PL/pgSQL that leaves the receipt or, if it is there, has the later blocks do nothing. */
export function onlyOnce(receipt: number): string {
  return `-- A second run must not bring back what people have deleted since the first.
  if pg_catalog.set_config('pgrehearse.repeated',
    exists (select from pg_catalog.pg_largeobject_metadata where oid = ${receipt})::text, true)::bool
  then
    raise notice 'This patch has been applied before, as large object ${receipt} records. Nothing was changed.';
    return;
  end if;
  perform pg_catalog.lo_from_bytea(${receipt}, ${pg.escapeLiteral("A patch from pgrehearse salvage was applied.")});`;
}
