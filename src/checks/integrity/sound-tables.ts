import { hash } from "node:crypto";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { relationsOf, withTheirToast } from "./batches.ts";
import type { TableFiles, TableScan } from "./cross-check/job.ts";
import type { IntegrityProbe } from "./probe.ts";

/** By the OID of each of a database's own relations. */
export type Definitions = Map<number, RelationDefinition>;

interface RelationDefinition {
  oid: number;
  /** Of all that the catalog tells amcheck about it. */
  digest: string;
  /** Its checks depend on nothing else, such as a user's function or the order of an enum, which may have changed. */
  isSelfContained: boolean;
}

/** amcheck evaluates an index's expressions only at `deep`, and holds rows against the cluster's oldest transaction. */
export async function readDefinitions(session: SqlSession, deep: boolean): Promise<Definitions> {
  const ownColumns = "from pg_attribute where attrelid = c.oid and attnum > 0";
  const rows = await session.wholeCatalog<RelationDefinition>(`
    select c.oid,
      encode(sha256(textsend(row(relam, relfrozenxid, relminmxid, reloptions, i,
        array(select row(attnum, atttypid, attlen, attbyval, attalign, attstorage, attcollation, attisdropped, attnotnull,
          attgenerated, atthasmissing) ${ownColumns} order by attnum),
        (select row(oid, xmin) from pg_database where datname = current_database()))::text)), 'base64') as digest,
      case when relkind = 'i' then relam = (select oid from pg_am where amname = 'btree')
          and ${FIRST_USER_OID} > all(indclass::oid[] || array(select atttypid ${ownColumns}))
          and (${!deep} or num_nonnulls(indexprs, indpred) = 0)
        else age(relfrozenxid) <= (select age(oldest_xid) from pg_control_checkpoint())
          and mxid_age(relminmxid) <= (select mxid_age(oldest_multi_xid) from pg_control_checkpoint())
      end as "isSelfContained"
    from pg_class c left join pg_index i on indexrelid = c.oid
    where relkind in ('r', 'm', 't', 'i') and c.oid >= ${FIRST_USER_OID}`);
  return new Map(rows.map((row) => [row.oid, row]));
}

/** A table with its indexes and TOAST data, as one target lists it. */
export interface TableOutline {
  tables: TableFiles[];
  /** Those that would give the same answer again, as long as `digest` and the files stay the same. */
  probes: IntegrityProbe[];
  /** Of its relations' definitions, and of these probes. */
  digest: string;
}

export function outlinesOf(tables: TableFiles[], probes: IntegrityProbe[], definitions: Definitions): TableOutline[] {
  const repeatable = new Map<number, IntegrityProbe[]>();
  for (const probe of probes) {
    const readsScannedFiles = (probe.aspect === "pages" || probe.aspect === "indexes") && !probe.fork;
    if (!readsScannedFiles || !definitions.get(probe.oid)?.isSelfContained) continue;
    if (!repeatable.get(probe.oid)?.push(probe)) repeatable.set(probe.oid, [probe]);
  }
  return withTheirToast(tables).flatMap((group) => {
    const oids = relationsOf(group).map(({ oid }) => oid);
    const lacksToast = group.some(({ toast }) => toast !== 0 && !oids.includes(toast));
    if (lacksToast || !group.every(({ oid }) => definitions.get(oid)?.isSelfContained)) return [];
    const own = oids.flatMap((oid) => repeatable.get(oid) ?? []);
    const facts = [
      oids.map((oid) => [oid, definitions.get(oid)?.digest]),
      own.map(({ oid, cost, argument }) => [oid, cost, argument]),
    ];
    return { tables: group, probes: own, digest: hash("sha256", JSON.stringify(facts), "base64") };
  });
}

/**
 * The tables that passed at the earlier targets of one restore. A table is known by its definition and by the
 * fingerprint of its scan, so it does not matter which fork it is on, what its files are called, or what wrote to them.
 */
export class SoundTables {
  /** By an outline's digest, the fingerprints of its tables. */
  private readonly sound = new Map<string, string>();
  private readonly seen = new Map<string, string>();
  /** By a table's path, its last scan, if that has a stamp. */
  private readonly stamped = new Map<string, TableScan>();

  earlierScans(tables: TableFiles[]): (TableScan | undefined)[] {
    return tables.map(({ path }) => this.stamped.get(path));
  }

  noteScans(tables: TableFiles[], scans: ReadonlyMap<number, TableScan>): void {
    for (const { oid, path } of tables) {
      const scan = scans.get(oid);
      if (scan?.stamp) this.stamped.set(path, scan);
    }
  }

  /** Whether a scan could show it to be unchanged. */
  knows({ digest }: TableOutline): boolean {
    return this.sound.has(digest);
  }

  /** Notes what a scan found, and returns whether just that has passed before. */
  isUnchanged({ digest, tables }: TableOutline, scans: ReadonlyMap<number, TableScan>): boolean {
    if (!tables.every(({ oid }) => scans.get(oid)?.fingerprint)) return false;
    const contents = tables.map(({ oid }) => scans.get(oid)?.fingerprint).join();
    this.seen.set(digest, contents);
    return this.sound.get(digest) === contents;
  }

  /** Nothing is learnt from a target at which any check of pages or indexes failed, or gave no answer. */
  endTarget(hasPassed: boolean): void {
    if (hasPassed) {
      this.sound.clear();
      for (const [digest, contents] of this.seen) this.sound.set(digest, contents);
    }
    this.seen.clear();
  }
}
