import pg from "pg";
import { FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import type { Server } from "../../postgres/server.ts";
import { askEveryDatabase } from "./ask-databases.ts";

/** Catalogs of what a function can name without a schema, with their columns' prefixes. */
const NAMED = {
  pg_class: "rel",
  pg_proc: "pro",
  pg_type: "typ",
  pg_operator: "opr",
  pg_ts_dict: "dict",
  pg_ts_config: "cfg",
};
const UNQUALIFIED = [
  /^(?:relation|type|text search (?:dictionary|configuration)) "([^.]*)" does not exist/,
  /^function ([^.(]*)\(.*\) does not exist/,
  /^operator does not exist: (?:.* )?([-+*/<>=~!@#%^&|`?]+) /,
];
const READS_SETTINGS = String.raw`'\m(current_setting|timestamp\w*|date(_\w+)?|to_char|to_ts\w+|money)\M'`;
/** In a constraint's tree: a cast such as that of text to a date, which names no function. */
const CASTS_THROUGH_TEXT = "conbin::text ~ 'COERCEVIAIO'";

/** What the result of some SQL can depend on, apart from the rows. */
export interface Dependencies {
  onLocale: boolean;
  onSettings: boolean;
}

/** Asks a server, whose load has just failed, what that failure could depend on. */
export class FailedLoad {
  constructor(
    private readonly server: Server,
    private readonly signal: AbortSignal,
  ) {}

  /** Whether what was not found is there, in a schema that was not searched. */
  async isOffSearchPath(said: string): Promise<boolean> {
    const name = UNQUALIFIED.map((pattern) => pattern.exec(said)?.[1]).find(Boolean);
    if (!name || (said.startsWith("operator") && !said.includes("."))) return false;
    const queries = Object.entries(NAMED).map(
      ([catalog, prefix]) =>
        `select from ${catalog} where ${prefix}name = ${pg.escapeLiteral(name)} and oid >= ${FIRST_USER_OID} and ${prefix}namespace <> 11`,
    );
    return (await this.ask(queries.join(" union all "))).length > 0;
  }

  /** Equality and lengths are the same in every locale. */
  async ofCheck(constraint: string): Promise<Dependencies & { callsOwnFunction: boolean }> {
    const functions = await this.ask<Dependencies & { isOwn: boolean }>(String.raw`
      select p.oid >= ${FIRST_USER_OID} as "isOwn",
        proname !~ '^(text|bpchar)(eq|ne|len|n?like)$|length$|trim$'
          and exists (select from pg_type t where t.oid = any(proargtypes) and typcollation <> 0) as "onLocale",
        case when p.oid < ${FIRST_USER_OID} then provolatile <> 'i' and proname <> 'now' else prosrc ~* ${READS_SETTINGS} end as "onSettings"
      from pg_constraint, regexp_matches(conbin::text, 'funcid (\d+)', 'g') id join pg_proc p on p.oid = id[1]::oid
      where conname = ${pg.escapeLiteral(constraint)}`);
    const casts = await this.ask(
      `select from pg_constraint where conname = ${pg.escapeLiteral(constraint)} and ${CASTS_THROUGH_TEXT}`,
    );
    return {
      onLocale: functions.some(({ onLocale }) => onLocale),
      onSettings: casts.length > 0 || functions.some(({ onSettings }) => onSettings),
      callsOwnFunction: functions.some(({ isOwn }) => isOwn),
    };
  }

  /** Whether a check of that table, or of any domain, casts text or calls one of the dump's functions. */
  async checksMayParse(table: string): Promise<boolean> {
    const found = await this.ask(`select from pg_constraint k left join pg_class c on c.oid = conrelid
      where contype = 'c' and k.oid >= ${FIRST_USER_OID} and (contypid <> 0 or relname = ${pg.escapeLiteral(table)})
        and (${CASTS_THROUGH_TEXT} or exists (
          select from pg_depend where classid = k.tableoid and objid = k.oid and refclassid = 'pg_proc'::regclass))`);
    return found.length > 0;
  }

  async partitionsByText(): Promise<boolean> {
    return (await this.ask("select from pg_partitioned_table where 0 <> any(partcollation) limit 1")).length > 0;
  }

  /** Whether any of the dump's functions or views asks for a setting, which postgresql.conf may have had. */
  async readsSettings(): Promise<boolean> {
    const found = await this.ask(`select from pg_proc where oid >= ${FIRST_USER_OID} and prosrc ~* 'current_setting'
      union all select from pg_rewrite where oid >= ${FIRST_USER_OID} and pg_get_ruledef(oid) ~ 'current_setting' limit 1`);
    return found.length > 0;
  }

  /**
   * Whether a function that is declared immutable and may not be, such as one that takes a timestamp's day, is named in
   * `text`, or computes a column or the partition key of a table that is.
   */
  async computesFromSettings(text: string): Promise<boolean> {
    const isNamed = (name: string): string => `strpos(${pg.escapeLiteral(text)}, ${name}) > 0`;
    const found = await this.ask(`select from pg_proc p join pg_language l on l.oid = prolang
      where case when p.oid >= ${FIRST_USER_OID} and prokind = 'f' and provolatile = 'i' and lanname not in ('c', 'internal')
        then pg_get_functiondef(p.oid) ~* ${READS_SETTINGS} end
      and (${isNamed("quote_ident(proname) || '('")} or exists (
        select from pg_depend d left join pg_attrdef a on classid = 'pg_attrdef'::regclass and a.oid = objid
          join pg_class c on c.oid = coalesce(adrelid, objid)
        where refclassid = 'pg_proc'::regclass and refobjid = p.oid and relkind in ('r', 'p') and ${isNamed("relname")}))`);
    return found.length > 0;
  }

  private ask<Row extends pg.QueryResultRow>(sql: string): Promise<Row[]> {
    return askEveryDatabase<Row>(this.server, this.signal, sql);
  }
}
