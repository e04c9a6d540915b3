/** A node of a pg_node_tree, such as `{OPEXPR :opno 96 :args ({VAR …} {CONST …})}`. */
export interface TreeNode {
  type: string;
  /** Its text, without that of its children. */
  fields: string;
  children: TreeNode[];
}

/** The tree tells what an expression depends on, and the SQL lets the server evaluate it. */
export interface Expression {
  node: TreeNode;
  /** As pg_get_expr spells it, with every operation in parentheses. */
  sql: string;
}

/** In SQL_ASCII, bytes that are not UTF-8 arrive as this sign, and would go back to the server as other bytes. */
export function isFaithful(sql: string): boolean {
  return !sql.includes("\uFFFD");
}

export function parseTree(tree: string): TreeNode {
  const open: TreeNode[] = [{ type: "", fields: "", children: [] }];
  for (const [token, type] of tree.matchAll(/\{(\w+)|\}|\\.|[^{}\\]+/gs)) {
    const parent = open.at(-1) as TreeNode;
    if (type) {
      const node = { type, fields: "", children: [] };
      parent.children.push(node);
      open.push(node);
    } else if (token === "}") open.pop();
    else parent.fields += token;
  }
  return open[0]?.children[0] as TreeNode;
}

/** The values of a node's numeric fields whose names match the pattern. */
export function numbersOf({ fields }: TreeNode, name: string): number[] {
  return [...fields.matchAll(new RegExp(` :(?:${name}) (-?\\d+)`, "g"))].map(([, value]) => Number(value));
}

/** The two sides of `(a = b)`, or the parts of `(a OR b OR c)`. Null if the SQL does not divide as the tree does. */
export function operandsOf({ node, sql }: Expression, operator: "AND" | "OR" | "="): Expression[] | null {
  const parts = [""];
  let depth = 0;
  for (const [token] of sql.matchAll(new RegExp(`'[^']*'|"[^"]*"| ${operator} |.`, "gs"))) {
    if (token === ")") depth--;
    if (depth === 1 && token === ` ${operator} `) parts.push("");
    else if (depth > 0) parts[parts.length - 1] += token;
    else if (token !== "(" && token !== ")") return null;
    if (token === "(") depth++;
  }
  if (parts.length !== node.children.length) return null;
  return node.children.map((child, at) => ({ node: child, sql: parts[at] as string }));
}
