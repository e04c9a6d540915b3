/** What the text of a trigger's or a rule's code says that it may do. Where it errs, it finds too much. */
export interface CodeEffects {
  /** Every name in it, as SQL would fold it. */
  names: Set<string>;
  /** `table` is as written, with or without its schema. */
  writes: { actions: WriteAction[]; table: string; bare: string }[];
  /** If it builds statements as it runs: what those may do, to any table. */
  dynamicActions: WriteAction[];
  /** It hands NEW or OLD on whole, so it may read any column. */
  usesWholeRow: boolean;
  /** It sets a column of NEW before the row is stored. */
  setsNew: boolean;
}

export type WriteAction = "insert" | "update" | "delete";
export const EVERY_ACTION: WriteAction[] = ["insert", "update", "delete"];

const NAME = String.raw`(?:"(?:[^"]|"")+"|[\p{L}_][\p{L}\p{N}_$]*)`;
const VERB = String.raw`\b(insert\s+into|update|delete\s+from|merge\s+into|truncate(?:\s+table)?)\s`;
const WRITE = new RegExp(String.raw`${VERB}(?=\s*(?:only\s+)?(?:(${NAME})\s*\.\s*)?(${NAME}))`, "giu");
const TABLE_USE = new RegExp(
  String.raw`(\b(?:from|join|using|update|into)\b|,)(?=\s*(?:only\s+)?(?:${NAME}\s*\.\s*)?(${NAME})(?![\p{L}\p{N}_$]|\s*\.))`,
  "giu",
);
const OWN_VALUE = new RegExp(
  String.raw`^\s*(?:${NAME}\s*\.\s*)?(${NAME})\s*=\s*(?:new|old)\s*\.\s*(${NAME})\s*$`,
  "iu",
);
const OWN_COLUMN = new RegExp(String.raw`\b(?:new|old)\s*\.\s*(${NAME})`, "giu");
const SETS_NEW = new RegExp(
  String.raw`\binto\s+(?:strict\s+)?(?:${NAME}\s*,\s*)*new\b|(?:;|\b(?:begin|then|else|loop))\s*new\s*(?:\.\s*${NAME}\s*)?:?=`,
  "iu",
);
const COMMENT = /\/\*.*?\*\/|--[^\n]*/gs;

/** `heading` has the trigger's condition and arguments. */
export function effectsOfCode(heading: string, code: string): CodeEffects {
  // A comment may part a verb from its table, and what looks like one may be inside a string.
  const text = `${code}\n;${code.replace(COMMENT, " ")}`;
  const actionsOf = (verb: string): WriteAction[] => {
    const action = EVERY_ACTION.find((each) => verb.toLowerCase().startsWith(each));
    if (action === "insert" && /\bdo\s+update\b/i.test(text)) return ["insert", "update"];
    return action ? [action] : EVERY_ACTION;
  };
  const spelled = [...text.matchAll(new RegExp(VERB, "gi"))].flatMap(([verb]) => actionsOf(verb));
  const isDynamic = /\b(execute|spi_exec\w*)\b/i.test(code);
  return {
    names: namesInCode(`${heading} ${code}`),
    writes: [...text.matchAll(WRITE)].map(([, verb = "", schema, name = ""]) => ({
      actions: actionsOf(verb),
      table: schema ? `${folded(schema)}.${folded(name)}` : folded(name),
      bare: folded(name),
    })),
    dynamicActions: !isDynamic ? [] : spelled.length > 0 ? spelled : EVERY_ACTION,
    usesWholeRow: /\b(new|old)\b(?!\s*\.\s*[\p{L}_"])/iu.test(code.replace(/\breturn\s+(new|old)\b/gi, "")),
    setsNew: /\bBEFORE\b/.test(heading) && SETS_NEW.test(text),
  };
}

/** Whether it names one of these tables, other than to update the row that has NEW's or OLD's key. */
export function reachesOtherRows(code: string, tables: readonly string[], key: readonly string[]): boolean {
  return code
    .replace(COMMENT, " ")
    .split(";")
    .some((statement) => {
      const uses = [...statement.matchAll(TABLE_USE)].filter(([, , name = ""]) => tables.includes(folded(name)));
      if (uses.length === 0) return false;
      if (uses.length > 1 || uses[0]?.[1]?.toLowerCase() !== "update") return true;
      const conditions =
        statement
          .split(/\bwhere\b/i)
          .at(-1)
          ?.split(/\band\b/i) ?? [];
      const pinned = conditions.flatMap((condition) => {
        const [, column = "", value = ""] = OWN_VALUE.exec(condition) ?? [];
        return folded(column) === folded(value) ? folded(column) : [];
      });
      return key.length === 0 || /\bor\b/i.test(conditions.join()) || !key.every((column) => pinned.includes(column));
    });
}

/** The columns that it takes from NEW and OLD. */
export function columnsOfOwnRow(code: string): string[] {
  return [...code.matchAll(OWN_COLUMN)].map(([, name = ""]) => folded(name));
}

export function namesInCode(code: string): Set<string> {
  return new Set([...code.matchAll(new RegExp(NAME, "gu"))].map(([name]) => folded(name)));
}

/** The names that stand before a bracket. */
export function callsIn(code: string): string[] {
  return [...code.matchAll(new RegExp(String.raw`(${NAME})\s*\(`, "gu"))].map(([, name = ""]) => folded(name));
}

function folded(name: string): string {
  return name.startsWith('"') ? name.slice(1, -1).replaceAll('""', '"') : name.toLowerCase();
}
