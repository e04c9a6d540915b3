import type { Ledger } from "../../checks/kinds/erased.ts";
import { ifThrown, UsageError } from "../../core/errors.ts";
import { nameOfRelation, ofColumn } from "../../postgres/catalog/look-ups.ts";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import { findTable, LookupError, type Table } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { mayErase } from "../ledgers.ts";
import type { SavedTable } from "./capture.ts";
import { namesOver } from "./shape.ts";

type ErasedSpec = SpecOf<"erased">;

/** What a view reads, at any depth. */
interface ViewSource {
  oid: number;
  /** schema.name; null for one of the user's functions, which may read anything. */
  name: string | null;
}

/**
 * Saved rows are in no view, so a check on one is turned into a check on the table behind it. That withholds every row
 * with a listed id, since the view's conditions cannot be asked. Throws if that cannot be done and the damage is near.
 */
export async function ledgersOnTables(
  session: SqlSession,
  ledgers: readonly ErasedSpec[],
  damaged: readonly SavedTable[],
): Promise<Ledger[]> {
  const onTables: Ledger[] = [];
  for (const spec of ledgers) {
    const view = await findTable(session, spec.table).catch(ifThrown(LookupError, null));
    if (!view || !"vm".includes(view.kind)) {
      onTables.push(spec);
      continue;
    }
    const sources = await readSources(session, view);
    const origin = sources.length === 1 ? await findOrigin(session, view, spec.column) : undefined;
    if (origin) onTables.push({ ...spec, ...origin, where: spec.where && "true", listedAs: spec });
    else requireUnrelated(spec, sources, damaged);
  }
  return onTables;
}

function requireUnrelated(spec: ErasedSpec, sources: readonly ViewSource[], damaged: readonly SavedTable[]): void {
  const near = damaged.find(({ shape, references }) => {
    const oids = [
      ...shape.parts,
      ...shape.ancestors,
      ...references.flatMap(({ parents }) => parents.map(({ oid }) => oid)),
    ];
    const rows = { names: [...namesOver(shape), ...shape.partitionNames], references };
    return sources.some(
      ({ oid, name }) => name === null || oids.includes(oid) || mayErase({ ...spec, table: name }, rows),
    );
  });
  if (!near) return;
  throw new UsageError(
    `People who were erased cannot be told from the rest in ${near.shape.name}: the check "${spec.name}" is on the view ${spec.table}, whose ${spec.column} is not simply a column of its one table. ` +
      `Give the check a table, or add --skip-check ${JSON.stringify(spec.name)} and repeat the erasures yourself.`,
  );
}

function readSources(session: SqlSession, view: Table): Promise<ViewSource[]> {
  return session.catalog<ViewSource>(`
    with recursive source(id, is_relation) as (
      select ${view.oid}::oid, true
      union select refobjid, refclassid = 'pg_class'::regclass from source, lateral (
        select refobjid, refclassid from pg_depend where is_relation and classid = 'pg_rewrite'::regclass
          and objid = (select oid from pg_rewrite where ev_class = id and ev_type = '1')
          and refclassid in ('pg_class'::regclass, 'pg_proc'::regclass) and refobjid >= ${FIRST_USER_OID} offset 0) needed)
    select id as oid, case when is_relation then ${nameOfRelation("id")} end as name from source
    where not is_relation or (select relkind not in ('v', 'm') from pg_class where oid = id)`);
}

/** PostgreSQL tells a client which table's column each column of a query is, if it is one. */
async function findOrigin(
  session: SqlSession,
  view: Table,
  column: string,
): Promise<Pick<ErasedSpec, "table" | "column"> | undefined> {
  let at = { oid: view.oid, column };
  for (;;) {
    const { definition } = await session.one<{ definition: string }>(
      `select pg_catalog.pg_get_viewdef(${at.oid}::oid) as definition`,
    );
    const { fields } = await session.query(`select * from (${definition.replace(/;\s*$/, "")}) v limit 0`);
    const field = fields.find(({ name }) => name === at.column);
    if (!field?.tableID) return undefined;
    const [origin] = await session.catalog<{ table: string; column: string; isView: boolean }>(`
      select ${nameOfRelation(`${field.tableID}`)} as table, ${ofColumn("attname", `${field.tableID}`, `${field.columnID}`)} as column,
        relkind in ('v', 'm') as "isView" from pg_class where oid = ${field.tableID}`);
    if (!origin?.isView) return origin && { table: origin.table, column: origin.column };
    at = { oid: field.tableID, column: origin.column };
  }
}
