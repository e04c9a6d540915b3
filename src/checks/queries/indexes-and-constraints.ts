import { nameOfRelation, ofColumns } from "../../postgres/catalog/look-ups.ts";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { IndexOrConstraint } from "../../result/census.ts";
import { shortDigest } from "../../result/files.ts";

interface CatalogRow extends Pick<IndexOrConstraint, "kind" | "name"> {
  table: number;
  keys: (string | null)[];
  read: (string | null)[];
  parent: string | null;
  tree: string;
}

const INDEX_TREE = "concat(indexprs::text, ' ', indpred::text)";

/**
 * By their table's OID. An invalid index serves nothing, and is left out. Nothing is deparsed: that would lock each
 * table, and its text changes with a dump and an upgrade.
 */
export async function listIndexesAndConstraints(session: SqlSession): Promise<Map<number, IndexOrConstraint[]>> {
  const readByTree = `array(select distinct found[1]::int2 from regexp_matches(${INDEX_TREE}, ':varattno ([0-9]+)', 'g') found)`;
  const rows = await session.wholeCatalog<CatalogRow>(`
    select indrelid as table, relname::text as name, null as parent,
      case when indisprimary then 'primary key' when indisexclusion then 'exclusion constraint'
        when indisunique then 'unique index' else 'index' end as kind,
      ${ofColumns("attname::text", "indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")} as keys,
      ${ofColumns("attname::text", "indrelid", readByTree)} as read,
      concat((select amname from pg_am where oid = relam), ' ', ${INDEX_TREE}) as tree
    from pg_index join pg_class c on c.oid = indexrelid
    where indisvalid and indrelid >= ${FIRST_USER_OID} and not relispartition and relnamespace <> 'pg_toast'::regnamespace
    union all
    select conrelid, conname::text, ${nameOfRelation("confrelid")},
      case contype when 'f' then 'foreign key' else 'check constraint' end,
      ${ofColumns("attname::text", "conrelid", "case contype when 'f' then conkey end")},
      ${ofColumns("attname::text", "conrelid", "case contype when 'c' then conkey end")},
      coalesce(conbin::text, '')
    from pg_constraint where contype in ('f', 'c') and conrelid >= ${FIRST_USER_OID} and conparentid = 0
    order by 2`);
  const byTable = new Map<number, IndexOrConstraint[]>();
  for (const { table, kind, name, keys, read, parent, tree } of rows) {
    const columns = [...new Set([...keys, ...read.toSorted()])].filter((column) => column !== null);
    const details = shortDigest(tree.replace(/ :location -?\d+/g, ""));
    const own = byTable.get(table) ?? [];
    own.push({ kind, name, columns, ...(parent !== null && { references: parent }), details });
    byTable.set(table, own);
  }
  return byTable;
}
