import { FIRST_USER_OID } from "../../../postgres/catalog/on-disk.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { type Expression, isFaithful, numbersOf, operandsOf, parseTree, type TreeNode } from "./expression.ts";

/** One way in which policies can show rows to a session. It may show fewer than this says, and never more. */
export interface Opening {
  /** SQL that is true of each row that it shows. */
  conditions: string[];
  /** SQL that has one value in all the rows that it shows to one session, such as a tenant's id. */
  keys: string[];
  /** It shows a session all rows or none. */
  isAllOrNothing: boolean;
}

/** By OID, what a database's policies may be made of. */
export type Vocabulary = Record<"types" | "immutable" | "collationFree" | "volatile" | "equalities", Set<number>>;

interface Policy {
  isPermissive: boolean;
  roles: number[];
  expression: Expression;
}

const PUBLIC = 0;
const FUNCTIONS = "funcid|opfuncid";
const TYPES = "vartype|consttype|resulttype|funcresulttype|opresulttype";
const PLAIN_NODE =
  /^(VAR|CONST|(OP|FUNC|BOOL|DISTINCT|COALESCE|SCALARARRAYOP|ARRAY|ARRAYCOERCE|CASETEST)EXPR|(NULL|BOOLEAN)TEST|RELABELTYPE|COERCEVIAIO)$/;
const [EXISTS_SUBLINK, EXPR_SUBLINK] = [0, 4];
const MOST_OPENINGS = 64;
const UNKNOWN: Opening = { conditions: [], keys: [], isAllOrNothing: false };
const ALL_OR_NOTHING: Opening = { ...UNKNOWN, isAllOrNothing: true };

/**
 * A condition is evaluated only if it must give in the copy what it gave in production. That rules out the dump's own
 * functions, which may be wrongly declared immutable, and whatever a collation, a setting or an OID can change.
 */
export async function readVocabulary(session: SqlSession): Promise<Vocabulary> {
  const [lists = {}] = await session.wholeCatalog<Record<string, number[]>>(`
    with exact as (
      select oid from pg_type
      where typtype = 'e' or oid = any('{bool,int2,int4,int8,numeric,text,varchar,bpchar,name,uuid,jsonb}'::regtype[]))
    select
      array(select unnest(array[oid, typarray]) from pg_type
        where oid in (table exact) or typbasetype in (table exact)) as types,
      array(select oid from pg_proc where oid < ${FIRST_USER_OID} and provolatile = 'i' and proname !~ 'hash') as immutable,
      array(select oid from pg_proc where proname ~ '^(text|bpchar|name)((eq|ne)(text|name)?)?$|^jsonb_object_field') as "collationFree",
      array(select oid from pg_proc where provolatile = 'v') as volatile,
      array(select oid from pg_operator where oid < ${FIRST_USER_OID} and oprname = '=' and oprcanmerge) as equalities`);
  return Object.fromEntries(Object.entries(lists).map(([name, oids]) => [name, new Set(oids)])) as Vocabulary;
}

/** What a table's policies let SELECT see. Nothing tells which roles a session had, so it may have had any. */
export class TablePolicies {
  /** A volatile function could change a setting between two rows. */
  private readonly callsVolatile: boolean;

  private constructor(
    private readonly policies: Policy[],
    /** The numbers of the columns whose values come from the dump, unlike generated and system columns. */
    private readonly dumpedColumns: number[],
    private readonly vocabulary: Vocabulary,
  ) {
    const isVolatile = (node: TreeNode): boolean =>
      !isEvaluatedOnce(node) &&
      (numbersOf(node, FUNCTIONS).some((oid) => vocabulary.volatile.has(oid)) || node.children.some(isVolatile));
    this.callsVolatile = policies.some(({ expression }) => isVolatile(expression.node));
  }

  static async read(session: SqlSession, table: number, vocabulary: Vocabulary): Promise<TablePolicies> {
    const rows = await session.catalog<Omit<Policy, "expression"> & { tree: string; sql: string; columns: number[] }>(`
      select polpermissive as "isPermissive", polroles as roles, polqual::text as tree, pg_get_expr(polqual, polrelid) as sql,
        array(select attnum from pg_attribute where attrelid = polrelid and attnum > 0 and attgenerated = '') as columns
      from pg_policy where polrelid = ${table} and polcmd in ('r', '*') and polqual is not null`);
    const policies = rows.map((row) => ({ ...row, expression: { node: parseTree(row.tree), sql: row.sql } }));
    return new TablePolicies(policies, rows[0]?.columns ?? [], vocabulary);
  }

  showEveryoneEverything(): boolean {
    const showsAll = ({ expression }: Policy): boolean => expression.sql === "true";
    return (
      this.policies.some((policy) => policy.isPermissive && policy.roles.includes(PUBLIC) && showsAll(policy)) &&
      this.policies.every((policy) => policy.isPermissive || showsAll(policy))
    );
  }

  /** A session sees no row that none of these shows. */
  openings(): Opening[] {
    const restrictive = this.policies.filter(({ isPermissive }) => !isPermissive);
    return this.policies
      .filter(({ isPermissive }) => isPermissive)
      .flatMap((permissive) => {
        const limits = restrictive.map(({ roles, expression }) => {
          const isSureToApply = roles.includes(PUBLIC) || permissive.roles.every((role) => roles.includes(role));
          if (isSureToApply) return this.openingsOf(expression);
          return [this.isSameForAllRows(expression.node) ? ALL_OR_NOTHING : UNKNOWN];
        });
        return limits.reduce(both, this.openingsOf(permissive.expression));
      });
  }

  private openingsOf(expression: Expression): Opening[] {
    const { node, sql } = expression;
    if (sql === "false") return [];
    if (this.isSameForAllRows(node)) return [ALL_OR_NOTHING];
    if (!isFaithful(sql)) return [UNKNOWN];
    if (this.dependsOnRowAlone(node)) return [{ ...UNKNOWN, conditions: [sql] }];
    const partsOf = (operator: "AND" | "OR"): Opening[][] | undefined =>
      node.fields.includes(` :boolop ${operator.toLowerCase()} `)
        ? operandsOf(expression, operator)?.map((part) => this.openingsOf(part))
        : undefined;
    return partsOf("OR")?.flat() ?? partsOf("AND")?.reduce(both) ?? [{ ...UNKNOWN, keys: this.keysOf(expression) }];
  }

  /** The row's side of `tenant = current_setting(…)`. */
  private keysOf(expression: Expression): string[] {
    const { node } = expression;
    const [operator = 0] = numbersOf(node, "opno");
    if (node.type !== "OPEXPR" || !this.vocabulary.equalities.has(operator) || !this.isExact(node)) return [];
    const sides = operandsOf(expression, "=") ?? [];
    const varying = sides.filter((side) => !this.isSameForAllRows(side.node));
    return varying.length === 1
      ? varying.filter((side) => this.dependsOnRowAlone(side.node)).map(({ sql }) => sql)
      : [];
  }

  private isSameForAllRows(node: TreeNode): boolean {
    return isEvaluatedOnce(node) || !(this.callsVolatile || readsRow(node));
  }

  private dependsOnRowAlone(node: TreeNode): boolean {
    const isDumped = (each: TreeNode): boolean =>
      numbersOf(each, "varattno").every((column) => this.dumpedColumns.includes(column));
    if (node.type === "NULLTEST" && node.children[0]?.type === "VAR") return isDumped(node.children[0]);
    return (
      PLAIN_NODE.test(node.type) &&
      isDumped(node) &&
      this.isExact(node) &&
      node.children.every((child) => this.dependsOnRowAlone(child))
    );
  }

  /** Of the node itself. Only a collation that a user made can call different texts equal. */
  private isExact(node: TreeNode): boolean {
    const { types, immutable, collationFree } = this.vocabulary;
    const [collation = 0] = numbersOf(node, "inputcollid");
    return (
      collation < FIRST_USER_OID &&
      numbersOf(node, TYPES).every((oid) => types.has(oid)) &&
      numbersOf(node, FUNCTIONS).every((oid) => immutable.has(oid) && (collation === 0 || collationFree.has(oid)))
    );
  }
}

function both(left: Opening[], right: Opening[]): Opening[] {
  if (left.length * right.length > MOST_OPENINGS) return [UNKNOWN];
  return left.flatMap((one) =>
    right.map((other) => ({
      conditions: [...one.conditions, ...other.conditions],
      keys: [...one.keys, ...other.keys],
      isAllOrNothing: one.isAllOrNothing && other.isAllOrNothing,
    })),
  );
}

/** `depth` counts the subqueries around the node. */
function readsRow(node: TreeNode, depth = 0): boolean {
  if (node.type === "VAR") return numbersOf(node, "varlevelsup").every((levels) => levels >= depth);
  return node.children.some((child) => readsRow(child, node.type === "QUERY" ? depth + 1 : depth));
}

/** Such as `(select auth.uid())`, even if its function is volatile. */
function isEvaluatedOnce(node: TreeNode): boolean {
  const [kind] = numbersOf(node, "subLinkType");
  return node.type === "SUBLINK" && (kind === EXISTS_SUBLINK || kind === EXPR_SUBLINK) && !readsRow(node);
}
