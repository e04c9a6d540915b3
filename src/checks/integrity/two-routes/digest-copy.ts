import { availableParallelism } from "node:os";
import type { Lsn } from "../../../core/lsn.ts";
import { inParallel } from "../../../core/parallel.ts";
import { withScope } from "../../../core/scope.ts";
import { type Database, listDatabases, openAnywhere } from "../../../postgres/catalog/databases.ts";
import { CATALOG } from "../../../postgres/catalog/on-disk.ts";
import type { Server } from "../../../postgres/server.ts";
import { SqlSession } from "../../../postgres/sql-session.ts";
import { BATCH_PAGES } from "../batches.ts";
import type { DigestedFiles, RelationDigest } from "../cross-check/job.ts";
import { TableScanner } from "../cross-check/scanner.ts";
import { placeOf } from "../findings.ts";
import { openForNow } from "../integrity.ts";

/** Opening a file costs about as much as reading a few pages. */
const OPENING_PAGES = 8;

interface ListedRelation extends DigestedFiles {
  oid: number;
  /** A TOAST table goes by its table's. */
  name: string;
  pages: number;
  hasHints: boolean;
}

export interface NamedDigest extends RelationDigest {
  name: string;
  /** Readers mark its pages. Two that do so at once can leave a page at another position than replay does. */
  hasHints: boolean;
}

/** Every logged relation of a copy, by the OIDs of its database and itself. */
export type CopyDigest = Map<string, NamedDigest>;

/** pg_database is left out, since closed databases are opened by updating it. Its rows show in the keys. */
function listing(shared: boolean): string {
  return `
    select c.oid, coalesce(owner.oid, c.oid)::regclass::text as name, pg_relation_filepath(c.oid) as path,
      c.relpages as pages, c.relkind in ('r', 'm', 't') and amname is not distinct from 'heap' as "isHeap",
      c.relkind <> 'S' and (c.relkind <> 'i' or amname in ('btree', 'hash', 'gist')) as "hasHints",
      c.relfrozenxid::text::float8 as "frozenXid", c.relminmxid::text::float8 as "oldestMultixact"
    from pg_class c left join pg_am am on am.oid = c.relam left join pg_class owner on owner.reltoastrelid = c.oid
    where c.relkind in ('r', 'm', 't', 'i', 'S') and c.relpersistence = 'p' and (${shared} or not c.relisshared)
      and ${CATALOG.database} not in (c.oid, coalesce(owner.oid, 0))`;
}

/** Sums up a copy that was promoted at `stop`, and that nothing has written to since. */
export function digestCopy(server: Server, database: string, stop: Lsn, signal: AbortSignal): Promise<CopyDigest> {
  return withScope(async (scope) => {
    const session = await openAnywhere(scope, server, [database], { signal, writable: true });
    const databases = (await listDatabases(session)).filter(({ valid }) => valid);
    await session.client.query("commit; set synchronous_commit = off");
    await openForNow(scope, session, databases);
    const lanes = availableParallelism();
    const listed = await inParallel(databases, lanes, signal, (each, lane) =>
      relationsIn(server, each, each === databases[0], lane),
    );
    // Reading the catalogs changed their pages, and no file may change while it is read.
    const scanner = new TableScanner(server, session);
    await scanner.flush();
    const digest: CopyDigest = new Map();
    await inParallel(batchesOf(listed.flat()), lanes, signal, async (relations, lane) => {
      const digests = await scanner.digest({ relations, stop }, lane);
      for (const [n, { key, name, hasHints }] of relations.entries())
        digest.set(key, { ...(digests[n] as RelationDigest), name, hasHints });
    });
    return digest;
  });
}

type KeyedRelation = ListedRelation & { key: string };

function relationsIn(
  server: Server,
  database: Database,
  shared: boolean,
  signal: AbortSignal,
): Promise<KeyedRelation[]> {
  return withScope(async (scope) => {
    const session = await SqlSession.open(scope, server, database.nameBytes, { signal });
    const relations = await session.wholeCatalog<ListedRelation>(listing(shared));
    return relations.map((each) => ({
      ...each,
      key: `${database.oid} ${each.oid}`,
      name: placeOf(database.name, each.name),
    }));
  });
}

/** The largest come first, so that no thread is left with one at the end. */
function batchesOf(relations: readonly KeyedRelation[]): KeyedRelation[][] {
  const batches: KeyedRelation[][] = [];
  let room = 0;
  for (const relation of relations.toSorted((a, b) => b.pages - a.pages)) {
    if (room <= 0) {
      batches.push([]);
      room = BATCH_PAGES;
    }
    batches.at(-1)?.push(relation);
    room -= relation.pages + OPENING_PAGES;
  }
  return batches;
}
