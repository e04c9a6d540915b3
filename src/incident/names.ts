import { FIRST_USER_OID } from "../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../postgres/sql-session.ts";
import { chunksOf, readHypertables } from "./hypertables.ts";

export interface RelationName {
  oid: number;
  /** schema.name */
  name: string;
}

/** One of the users' tables, as a catalog had it at some moment. */
export interface Relation extends RelationName {
  database: number;
  /** Zero for a partitioned table, which has none. */
  file: number;
  tablespace: number;
  /** The relation itself, then the partitioned tables or the hypertable that it belongs to, outwards. */
  lineage: RelationName[];
  /** The same, and then the tables that it inherits from: all whose queries show its rows, nearest first. */
  ancestry: RelationName[];
}

/** None of this locks a user's table, so a paused copy can answer whatever is in flight. */
export async function readRelations(session: SqlSession): Promise<Relation[]> {
  const rows = await session.wholeCatalog<
    Omit<Relation, "lineage" | "ancestry"> & { isPart: boolean; parents: number[] }
  >(`
    select c.oid, nspname || '.' || relname as name, relfilenode as file, reltablespace as tablespace,
      (select oid from pg_database where datname = current_database()) as database,
      relispartition or c.oid in (${chunksOf(await readHypertables(session))}) as "isPart", coalesce(parents, '{}') as parents
    from pg_class c join pg_namespace n on n.oid = relnamespace
    left join (select inhrelid, array_agg(inhparent order by inhseqno) as parents from pg_inherits group by 1) i on inhrelid = c.oid
    where relkind in ('r', 'p', 'm') and relpersistence = 'p' and c.oid >= ${FIRST_USER_OID}`);
  const byOid = new Map(rows.map((row) => [row.oid, row]));
  const upwards = (from: (typeof rows)[number], withInheritance: boolean): RelationName[] => {
    const found = new Set([from]);
    for (const { isPart, parents } of found)
      for (const parent of isPart || withInheritance ? parents : []) found.add(byOid.get(parent) ?? from);
    return [...found].map(({ oid, name }) => ({ oid, name }));
  };
  return rows.map((row) => {
    const { oid, name, file, tablespace, database } = row;
    return { oid, name, file, tablespace, database, lineage: upwards(row, false), ancestry: upwards(row, true) };
  });
}

export function rootOf(relation: Relation): RelationName {
  return relation.lineage.at(-1) ?? relation;
}

/** Tells the WAL's numbers by name, from catalogs read at several moments. The latest reading of each wins. */
export class RelationNames {
  private readonly files = new Map<string, Relation>();
  private readonly oids = new Map<string, Relation>();

  add(relations: readonly Relation[]): this {
    for (const relation of relations) {
      this.files.set(`${relation.database}/${relation.file}`, relation);
      this.oids.set(`${relation.database}/${relation.oid}`, relation);
    }
    return this;
  }

  /** Undefined for indexes, TOAST, catalogs, and files that did not outlive the transaction that made them. */
  ofFile(database: number, file: number): Relation | undefined {
    return this.files.get(`${database}/${file}`);
  }

  /** A relation once for each file that it has had. */
  filesOf(database: number): Relation[] {
    return [...this.files.values()].filter((relation) => relation.database === database && relation.file !== 0);
  }

  ofOid(database: number, oid: number): Relation | undefined {
    return this.oids.get(`${database}/${oid}`);
  }
}
