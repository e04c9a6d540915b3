import pg from "pg";
import { nameOfRelation, ofColumns } from "../../postgres/catalog/look-ups.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import { chunksOf, readHypertables } from "../hypertables.ts";
import type { TableDefinition } from "./shape.ts";
import { IS_USERS, PARTS, TRIGGER_PRINT } from "./triggers.ts";

/** The patch is wrong if one of these has been made since the copy, and if one of those has gone. A change is both. */
const MUST_NOT_APPEAR = "'{column,trigger,rule,foreign key}'";
const MUST_NOT_VANISH = "'{column,unique key,partition}'";

/** The key that a trigger's constraint was copied from. Before PostgreSQL 15, only partitions have such triggers. */
const DECLARED_KEY = `with recursive copies(id, depth) as (select tgconstraint, 0 union all
    select (select conparentid from pg_constraint where oid = id), depth + 1 from copies where id <> 0)
  select id from copies where id <> 0 order by depth desc limit 1`;

const namesOf = (table: string, numbers: string): string => ofColumns("attname", table, numbers);

/**
 * A query for all that the patch relies on in these tables' definitions. What PostgreSQL enforces by refusing a row,
 * such as a check constraint, is found by trying. A new partition repeats its table's prints, and so adds none.
 * Nothing in a print depends on a session's settings.
 */
function definitionsOf(tables: readonly TableDefinition[], chunks: string): string {
  const listed = tables.map(
    ({ sql, isHypertable }, at) => `(${at}, ${pg.escapeLiteral(sql)}::regclass, ${isHypertable})`,
  );
  // OFFSET keeps each a look-up by key, whatever the catalog's statistics say.
  return `select place, whole, kind, name, left(encode(sha256(convert_to(concat_ws(' ', place, kind, detail), getdatabaseencoding())), 'hex'), 24) as print
    from (values ${listed.join(", ")}) patched(place, whole, is_hypertable), lateral (${PARTS}) parts(part), lateral (
      select 'column' as kind, attname::text as name, concat_ws(' ', attname, (select typname from pg_type where oid = atttypid), atttypmod,
          (select collname from pg_collation where oid = attcollation), attgenerated, attidentity) as detail
        from pg_attribute where part = whole and attrelid = part and attnum > 0 and not attisdropped
      union all select 'partition', name, name from ${nameOfRelation("part")} p(name) where part <> whole
      union all select 'unique key', name, name from pg_index, lateral (
          select '(' || array_to_string(${namesOf("indrelid", "indkey[:indnkeyatts - 1]")}, ', ') || ')') k(name)
        where part = whole and indrelid = part and indisunique and indisvalid
      union all select 'trigger', tgname, tgname || ${TRIGGER_PRINT} from pg_trigger
        where tgrelid = part and tgenabled in ('O', 'A') and ${IS_USERS}
      union all select 'rule', rulename, concat(ev_type, is_instead, ev_qual, ev_action) from pg_rewrite
        where ev_class = part and ev_enabled in ('O', 'A')
      union all select 'foreign key', conname, concat_ws(' ', confdeltype, confupdtype,
          ${nameOfRelation("coalesce(pg_partition_root(conrelid), conrelid)")}, ${namesOf("conrelid", "conkey")},
          ${nameOfRelation("confrelid")}, ${namesOf("confrelid", "confkey")})
        from (select tgconstraint from pg_trigger where tgrelid = part offset 0) enforced,
          lateral (select * from pg_constraint where oid = (${DECLARED_KEY}) offset 0) k
        where contype = 'f' and conrelid not in (${chunks}) and confrelid not in (${chunks})
      offset 0) every`;
}

/** PL/pgSQL that fails if the tables are no longer defined as on the copy. It needs `pgrehearse_reason` declared. */
export async function refuseChangedDefinitions(
  session: SqlSession,
  tables: readonly TableDefinition[],
): Promise<string> {
  const query = definitionsOf(tables, chunksOf(await readHypertables(session)));
  const known = await session.catalog<{ place: number; kind: string; name: string; print: string }>(
    `select distinct place, kind, name, print from (${query}) d order by 1, 2, 3, 4`,
  );
  const rows = known.map(
    ({ place, kind, name, print }) => `(${place}, '${kind}', ${pg.escapeLiteral(name)}, '${print}')`,
  );
  return `for pgrehearse_reason in
    with defined as materialized (${query}),
    known(place, kind, name, print) as (values ${rows.join(", ")})
    select format('The %s %s on %s was made or changed', kind, name, ${nameOfRelation("whole")})
    from defined where kind = any(${MUST_NOT_APPEAR}) and print not in (select print from known)
    union all select format('The %s %s of %s was removed or changed', kind, name,
      (select ${nameOfRelation("whole")} from defined d where d.place = known.place limit 1))
    from known where kind = any(${MUST_NOT_VANISH}) and print not in (select print from defined)
  loop
    raise exception '% after the WAL that salvage read.', pgrehearse_reason
      using hint = 'Run select pg_switch_wal(), and salvage again once that is archived.';
  end loop;`;
}
