import pg from "pg";
import { groupBy } from "../../../core/group-by.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import type { TableDefinition } from "../shape.ts";
import { IS_USERS } from "../triggers.ts";
import { callsIn, namesInCode } from "./code.ts";

/** A trigger or rule, with the code of all that it calls. */
export interface TriggerCode {
  label: string;
  /** Its condition, its arguments and its function's settings. */
  heading: string;
  code: string;
  /** Some of that code is compiled, or in a language whose writes salvage cannot find. */
  isOpaque: boolean;
}

/** Extensions whose compiled functions write no table of the user's. */
const HARMLESS_EXTENSIONS = "{moddatetime,insert_username,autoinc,lo,tcn,uuid-ossp,pgcrypto}";

/** A condition on `f` (pg_proc). A trigger's function may write whatever it is declared as; another only if volatile. */
const IS_OPAQUE = `(f.provolatile = 'v' or f.prorettype = 'trigger'::regtype)
  and (select lanname not in ('sql', 'plpgsql', 'internal') from pg_language where oid = f.prolang)
  and not exists (select from pg_depend join pg_extension e on e.oid = refobjid
    where classid = 'pg_proc'::regclass and objid = f.oid and deptype = 'e' and extname = any('${HARMLESS_EXTENSIONS}') offset 0)`;

/** A condition on pg_trigger. A parent's triggers fire for an heir's rows only if they are for each statement. */
const IS_FOR_STATEMENT = "tgtype & 1 = 0";

/** Reads tables' triggers and rules. Each tenant may have a function of one name, so each name is looked up once. */
export class TriggerReader {
  /** By name, then by schema. */
  private readonly functions = new Map<string, Map<string, { oid: number }[]>>();

  constructor(private readonly session: SqlSession) {}

  /** By each table's OID. Disabled ones too, since the damage may have run with them on. */
  async read(tables: readonly TableDefinition[]): Promise<Map<number, TriggerCode[]>> {
    const byOid = new Map(tables.map((table) => [table.oid, table]));
    const related = [...byOid.values()].flatMap(({ oid, parts, ancestors }) => [
      ...parts.map((id) => ({ oid, id, isAncestor: false })),
      ...ancestors.map((id) => ({ oid, id, isAncestor: true })),
    ]);
    const column = (name: "oid" | "id" | "isAncestor"): string => `'{${related.map((each) => each[name])}}'`;
    const triggers = await this.session.catalog<TriggerCode & { whole: number }>(`
    select distinct on (whole, label, code) whole, every.*
    from unnest(${column("oid")}::oid[], ${column("id")}::oid[], ${column("isAncestor")}::bool[]) r(whole, id, is_ancestor), lateral (
      select 'the trigger ' || tgname as label, concat(pg_get_triggerdef(t.oid), ' ', proconfig) as heading,
        prosrc as code, ${IS_OPAQUE} as "isOpaque"
      from pg_trigger t, lateral (select * from pg_proc where oid = tgfoid offset 0) f
      where tgrelid = id and ${IS_USERS} and (not is_ancestor or ${IS_FOR_STATEMENT})
      union all select 'the rule ' || rulename, '', pg_get_ruledef(oid), false from pg_rewrite where ev_class = id and ev_type <> '1'
      offset 0) every
    order by whole, label, code`);
    for (const trigger of triggers) {
      const table = byOid.get(trigger.whole) as TableDefinition;
      trigger.label += ` on ${table.name}`;
      await this.addCalledCode(table, trigger);
    }
    return groupBy(triggers, ({ whole }) => [whole]);
  }

  private async addCalledCode(table: TableDefinition, trigger: TriggerCode): Promise<void> {
    const { session } = this;
    const seen = new Set<string>();
    for (let added = `${trigger.heading.replace(/EXECUTE FUNCTION .*/s, "")} ${trigger.code}`; added !== ""; ) {
      const called = callsIn(added).filter((name) => !seen.has(name));
      for (const name of called) seen.add(name);
      const schemas = schemasNear(session, table, namesInCode(`${trigger.heading} ${trigger.code}`));
      const oids: number[] = [];
      for (const name of called) {
        const bySchema = await this.functionsNamed(name);
        // Where each tenant has a function of this name, the trigger's own tenant's is meant.
        const meant = bySchema.has(table.schema) ? new Set(schemas) : bySchema.keys();
        for (const schema of meant) oids.push(...(bySchema.get(schema) ?? []).map(({ oid }) => oid));
      }
      if (oids.length === 0) return;
      const functions = await session.catalog<Pick<TriggerCode, "code" | "isOpaque">>(`
      select pg_get_functiondef(f.oid) as code, ${IS_OPAQUE} as "isOpaque"
      from unnest('{${oids}}'::oid[]) id, lateral (select * from pg_proc where oid = id offset 0) f`);
      added = functions.map(({ code }) => `\n;${code}`).join("");
      trigger.code += added;
      trigger.isOpaque ||= functions.some(({ isOpaque }) => isOpaque);
    }
  }

  private async functionsNamed(name: string): Promise<Map<string, { oid: number }[]>> {
    const known = this.functions.get(name);
    if (known) return known;
    const found = await this.session.catalog<{ oid: number; schema: string }>(`
    select * from (select oid, (select nspname from pg_namespace n where n.oid = pronamespace) as schema
      from pg_proc where proname = ${pg.escapeLiteral(name)} and prokind in ('f', 'p')) f
    where schema <> 'pg_catalog' and schema !~ '^_timescaledb_'`);
    const bySchema = groupBy(found, ({ schema }) => [schema]);
    this.functions.set(name, bySchema);
    return bySchema;
  }
}

/** The schemas in which code with these names in it may look for a name that its table's own schema has too. */
export function schemasNear(session: SqlSession, table: TableDefinition, names: ReadonlySet<string>): string[] {
  return [table.schema, ...session.schemas, ...names];
}
