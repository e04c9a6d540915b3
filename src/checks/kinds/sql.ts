import pg from "pg";
import { count } from "../../core/units.ts";
import { noSuchTable } from "../../postgres/catalog/tables.ts";
import type { SqlSession } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { CheckError, type CheckFinding, type CheckKind } from "../check.ts";
import { labelOf } from "../queries/fragments.ts";
import { countOffenders, OFFENDERS } from "../queries/offenders.ts";
import { rowsHeld } from "../queries/rows-held.ts";

type ExpectedValue = NonNullable<SpecOf<"sql">["expect"]>;

const { BOOL, INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC } = pg.types.builtins;
const NUMBERS: number[] = [INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC];
const BOUNDS = { equals: ["=", "exactly"], min: [">=", "at least"], max: ["<=", "at most"] } as const;
const MAX_VALUE_LENGTH = 200;
/** A final semicolon and the comments after it; quotes and comments are matched only to step over them. */
const ENDING = /'[^']*'|"[^"]*"|--[^\n]*|;(?:[\s;]|--[^\n]*(?:\n|$)|\/\*[^*]*\*\/)*$/g;

export const sql: CheckKind<SpecOf<"sql">> = {
  async examine({ query, expect }, { begin }) {
    const session = await begin();
    // As a subquery it can only be a SELECT, and the server does the counting.
    const subquery = `(${query.replace(ENDING, (token) => (token.startsWith(";") ? "" : token))}\n)`;
    const fields = await describe(session, subquery, begin);
    const found = expect
      ? await compare(session, subquery, fields, expect)
      : await countRows(session, subquery, fields);
    return { ...found, examined: await rowsHeld(session) };
  },
};

async function describe(
  session: SqlSession,
  subquery: string,
  begin: () => Promise<SqlSession>,
): Promise<pg.FieldDef[]> {
  try {
    return (await session.query(`select * from ${subquery} q limit 0`)).fields;
  } catch (error) {
    if (!(error instanceof pg.DatabaseError && error.position)) throw error;
    if (error.code === "42601") throw new CheckError(`The query must be one SELECT statement: ${error.message}.`);
    const table = /^relation "(.*)" does not exist$/.exec(error.message)?.[1];
    if (!table) throw error;
    throw await noSuchTable(await begin(), table);
  }
}

async function countRows(
  session: SqlSession,
  subquery: string,
  fields: pg.FieldDef[],
): Promise<Omit<CheckFinding, "examined">> {
  const keys = await keyFields(session, fields);
  const aliases = fields.length > 0 ? `(${fields.map((_, index) => `c${index}`)})` : "";
  const label = keys.length > 0 ? labelOf(keys.map((index) => [fields[index]?.name ?? "", `c${index}`])) : "''";
  const { violations, samples } = await countOffenders(session, {
    offenders: `select ${keys.map((index) => `c${index}`)} from ${subquery} q${aliases}`,
    labels: `select ${label} from ${OFFENDERS}`,
  });
  const advice = keys.length > 0 ? "" : "; select a primary key to see which";
  const message =
    violations > 0
      ? `Expected the query to return no rows, but it returned ${count(violations, "row")}${advice}.`
      : null;
  return { violations, message, samples };
}

/** Which of the result's columns come straight from a primary key. Any other could be personal data. */
async function keyFields(session: SqlSession, fields: pg.FieldDef[]): Promise<number[]> {
  const keys = await session.catalog<{ conrelid: number; conkey: number[] }>(
    `select conrelid, conkey from pg_constraint
      where contype = 'p' and conrelid = any('{${fields.map(({ tableID }) => tableID)}}')`,
  );
  return fields.flatMap(({ tableID, columnID }, index) =>
    keys.some(({ conrelid, conkey }) => conrelid === tableID && conkey.includes(columnID)) ? [index] : [],
  );
}

/** The server compares, so that large integers, decimals, times and intervals are all exact. */
async function compare(
  session: SqlSession,
  subquery: string,
  fields: pg.FieldDef[],
  expect: ExpectedValue,
): Promise<Omit<CheckFinding, "examined">> {
  const bounds = Object.entries(expect).map(([name, bound]) => {
    const [operator, words] = BOUNDS[name as keyof ExpectedValue];
    const cast = typeof bound === "number" ? "::pg_catalog.numeric" : "";
    return { test: `v${cast} ${operator} ${pg.escapeLiteral(String(bound))}`, words: `${words} ${bound}` };
  });
  const [field] = fields;
  if (!field || fields.length > 1) throw new CheckError(`With expect, return one column, not ${fields.length}.`);
  const { rows } = await session.query<{ text: string | null; holds: boolean | null }>(
    `with pgrehearse_rows(v) as materialized ${subquery} select v::pg_catalog.text as text,
      ${bounds.map(({ test }) => test).join(" and ")} as holds from pgrehearse_rows limit 2`,
  );
  if (rows.length > 1) throw new CheckError("With expect, the query must return one row, and it returned more.");
  const text = rows[0]?.text?.slice(0, MAX_VALUE_LENGTH) ?? null;
  const value = text === null ? null : typed(text, field.dataTypeID);
  // NaN sorts above every number, so it would satisfy any minimum.
  if (rows[0]?.holds && (text !== "NaN" || expect.equals === text)) return { violations: 0, value, message: null };
  const wanted = bounds.map(({ words }) => words).join(" and ");
  // The message goes to logs and notifications, so the value stays in its own field.
  const got = rows.length === 0 ? "no row" : text === null ? "NULL" : "another value, which the report shows";
  return { violations: 1, value, message: `Expected the query to return ${wanted}, but it returned ${got}.` };
}

/** A number stays text where a double would alter it. */
function typed(text: string, type: number): string | number | boolean {
  if (type === BOOL) return text === "true";
  const exact = String(Number(text)) === text.replace(/(\.\d*[1-9])0+$|\.0+$/, "$1");
  return NUMBERS.includes(type) && exact && Number.isFinite(Number(text)) ? Number(text) : text;
}
