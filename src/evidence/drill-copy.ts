import { isAlias, isMap, isScalar, isSeq, parseDocument, visit } from "yaml";
import { redact } from "../core/secrets.ts";
import { spellsOutPassword } from "../spec/production-url.ts";

const SECRET_KEY = /^(url|failureUrl|routingKey)$|password|passphrase|secret|token/i;
const SECRET_MAP = /^(headers|env|body|form)$/;
const VARIABLE = /\$\{\w+\}/g;
const ONLY_VARIABLES = /^(?:(?:Bearer|Basic) )?(?:\$\{\w+\})+$/;
/** A webhook's secret is in its path or query, and people leave old ones in comments and commands. */
const URL_TAIL = /(https?:\/\/[^\s/?"']+[/?])[^\s"']+/gi;
/** `redact` finds a secret after an equals sign; commands also take them in headers and as separate words. */
const IN_COMMAND =
  /((?:-H|--header) +["'][\w-]+: *(?:\w+ )?|--(?:password|passphrase|token) +["']?| (?:-u|--user) +["']?[^\s:]+:)[^\s"']+/gi;

/** The drill file as written, with `${VAR}` unexpanded and with secrets that were written out taken away. */
export function redactDrillText(text: string): string {
  let kept = "";
  let from = 0;
  for (const [start, end] of secretRanges(text)) {
    kept += `${text.slice(from, start)}"***"${text[end - 1] === "\n" ? "\n" : ""}`;
    from = end;
  }
  return (kept + text.slice(from)).split("\n").map(redactLine).join("\n");
}

function redactLine(line: string): string {
  const scrub = (text: string): string => redact(text).replace(URL_TAIL, "$1***").replace(IN_COMMAND, "$1***");
  const withoutVariables = line.replace(VARIABLE, "***");
  return scrub(withoutVariables) === withoutVariables ? line : scrub(line);
}

function secretRanges(text: string): [number, number][] {
  const document = parseDocument(text);
  const ranges = new Map<number, number>();
  const hide = (value: unknown): void => {
    const node = isAlias(value) ? value.resolve(document) : value;
    if (isMap(node)) for (const item of node.items) hide(item.value);
    if (isSeq(node)) for (const item of node.items) hide(item);
    if (isScalar(node) && node.range && !ONLY_VARIABLES.test(String(node.value))) {
      ranges.set(node.range[0], node.range[1]);
    }
  };
  visit(document, {
    Pair(_, { key, value }) {
      const node = isAlias(value) ? value.resolve(document) : value;
      if (String(key) === "production" && isScalar(node) && spellsOutPassword(String(node.value))) hide(node);
      if (isScalar(key) && [SECRET_KEY, SECRET_MAP].some((pattern) => pattern.test(String(key.value)))) hide(value);
    },
  });
  return [...ranges].sort(([a], [b]) => a - b);
}
