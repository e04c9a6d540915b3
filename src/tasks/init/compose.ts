import { pathToFileURL } from "node:url";
import { stringify } from "yaml";
import { packageFile } from "../../core/package.ts";
import type { RowSecurityDoubt } from "../../recovery/logical/row-security/verdict.ts";
import { VERBATIM_KEYS } from "../../spec/fields.ts";
import type { FoundConfig } from "./find-config.ts";
import type { TriedSuggestions } from "./study.ts";
import type { Suggestion } from "./suggest.ts";
import type { SuggestedWindow } from "./window.ts";

const SCHEMA = pathToFileURL(packageFile("schemas/drill.schema.json"));
const MOST_FULL_NAMES = 200;

export interface DrillDraft extends TriedSuggestions {
  name: string;
  source: Record<string, string>;
  image: string | undefined;
  window: SuggestedWindow;
  /** With its `${VAR}` unexpanded. */
  production?: string;
  /** Only if the backup lacks the configuration. */
  config?: FoundConfig;
  /** Only of a dump. */
  rowSecurity?: RowSecurityDoubt;
}

/** The text of a first drill file. */
export function compose({
  name,
  source,
  image,
  production,
  config,
  rowSecurity,
  database,
  window,
  suggestions,
}: DrillDraft): string {
  const checks = suggestions.filter(({ entry }) => entry.type);
  const queues = suggestions.filter(({ entry }) => !entry.type);
  const lacksWal = source.type === "basebackup" && !source.wal;
  const lines = [
    `# yaml-language-server: $schema=${SCHEMA}`,
    `name: ${flow(name)}`,
    "source:",
    ...Object.entries(source).map(([key, value]) => `  ${key}: ${flow(value)}`),
    ...(lacksWal
      ? ["  # No WAL archive was found; without one, recovery ends where the backup does.", "  # wal: ./wal"]
      : []),
    ...(rowSecurity ? declarations(rowSecurity) : []),
    ...(config === undefined
      ? []
      : [
          "# The backup has no postgresql.conf. This is production's, or a copy of it.",
          `${config.isSure ? "" : "# "}config: ${flow(config.folder ?? "/etc/postgresql/VERSION/main")}`,
        ]),
    "# Asked once a drill, read-only, as a role with pg_monitor: is this your backup, and how much of you does it hold?",
    production ? `production: ${JSON.stringify(production)}` : "# production: postgresql://pgrehearse@HOST/DATABASE",
    "",
    source.type === "dump"
      ? '# Or random, "2d ago", or a time with a zone: the newest dump before it.'
      : '# Or immediate, random, worst, "2h ago", a time with a zone, xid:N, before-xid:N, lsn:X/Y, name:RESTORE_POINT.',
    "target: latest",
    "# For checks that name no database of their own.",
    `database: ${flow(database)}`,
    "# standard checks every page, B-tree and sequence; deep also re-proves every constraint.",
    "integrity: standard",
    "# An image with production's extensions and locales makes the truest copy.",
    image ? `sandbox: ${flow({ type: "container", image })}` : "# sandbox: { type: container, image: IMAGE }",
    "",
    "# A drill that recovers correctly but misses one of these exits with 3. Unless set, rpo is 72h.",
    ...objectives(window),
    "",
    "checks:",
    "  # Warns if a table or a column is gone since the last pass, or half of a table's rows.",
    "  - { name: drift, type: drift, severity: warning }",
    "  # The rest are guessed from the catalog. Keep those that are real rules, and add your own.",
    ...listing(checks, "  "),
    "  # - { name: one each, type: unique, table: TABLE, columns: [COLUMN] }",
    "  # - { name: recent data, type: freshness, table: TABLE, column: created_at, maxAge: 1d }",
    "  # - { name: stays erased, type: erased, table: TABLE, column: id, ledger: ./erased.csv }",
    "",
    "# Intents that a worker would send again after a real recovery.",
    "outbound:",
    "  queues:",
    ...listing(queues, "    "),
    "    # - { name: mail, table: TABLE, pending: sent_at is null, since: created_at, rate: 50/s }",
  ];
  return `${lines.join("\n")}\n`;
}

/** As comments, since only whoever knows the dump's job can make them. */
function declarations({ usedRowSecurity, tables }: RowSecurityDoubt): string[] {
  if (tables.length === 0) return [];
  if (usedRowSecurity)
    return ["  # If the dump is meant to hold only the rows that policies show:", "  # allowRowSecurity: true"];
  // With a schema for each tenant, the full names could outgrow a drill file.
  const written = (name: string): string =>
    tables.length > MOST_FULL_NAMES ? name.slice(name.indexOf(".") + 1) : name;
  const namesOf = (areEmpty: boolean): string =>
    flow([...new Set(tables.flatMap(({ name, isEmpty }) => (isEmpty === areEmpty ? written(name) : [])))].sort());
  return [
    "  # The dump cannot prove that row security hid nothing in these. If pg_dump runs without --enable-row-security:",
    "  # bypassesRowSecurity:",
    `  #   tables: ${namesOf(false)}`,
    `  #   emptyTables: ${namesOf(true)}`,
  ];
}

function objectives({ span, budget, remarks }: SuggestedWindow): string[] {
  const comments = remarks.map((remark) => `# ${asOneLine(remark)}`);
  if (!span) return [...comments, "# objectives: { rto: 1h, rpo: 5m, window: 7d }"];
  return [
    "objectives:",
    "  # rto: 1h",
    "  # rpo: 5m",
    ...comments.map((comment) => `  ${comment}`),
    `  window: ${span}`,
    ...(budget ? ["# Long enough for the first run to prove the whole window.", `window: { budget: ${budget} }`] : []),
  ];
}

function asOneLine(text: string): string {
  return text.replace(/[\p{Cc}\s]+/gu, " ").trim();
}

function listing(suggestions: Suggestion[], indent: string): string[] {
  return suggestions.flatMap(({ entry, why, doubt }) => [
    `${indent}# ${asOneLine(`${why} ${doubt ?? ""}`)}`,
    `${indent}${doubt ? "# " : ""}- ${flow(entry)}`,
  ]);
}

/** One line of YAML that reads back as the same value, whatever a table or folder is called. */
function flow(value: unknown): string {
  const literal = (key: unknown, each: unknown): unknown =>
    typeof each === "string" && !VERBATIM_KEYS.has(String(key)) ? each.replaceAll("${", () => "$${") : each;
  const isPlain = !/\\[nr]/.test(JSON.stringify(value));
  const options = { collectionStyle: "flow", lineWidth: 0 } as const;
  return isPlain ? stringify(value, literal, options).trim() : JSON.stringify(value, literal);
}
