import pg from "pg";
import { EXACT_SETTINGS } from "../../postgres/exact-values.ts";
import { escapeTerminal } from "../../report/escape.ts";
import { readInside } from "../../sandbox/capture.ts";
import type { Jail } from "../../sandbox/sandbox.ts";
import type { ExtractEntry } from "./contents.ts";
import { ownership } from "./tolerant.ts";

/**
 * Begins a script's transaction, whatever the role or the database sets. Only the wait for a lock is limited, since
 * others queue behind it. Rows are tested once their table is locked, which an earlier snapshot would not see.
 */
export const SCRIPT_OPENING = [
  "begin isolation level read committed;",
  "set local statement_timeout = 0;",
  "set local idle_in_transaction_session_timeout = 0;",
  "do $$ begin perform pg_catalog.set_config('transaction_timeout', '0', true)",
  "  where pg_catalog.current_setting('server_version_num')::int >= 170000; end $$;",
  "set local lock_timeout = '30s';",
  ...EXACT_SETTINGS,
];

/** Without ON_ERROR_STOP, psql would take the rows after a failed COPY for commands. */
const OPENING = ["\\set ON_ERROR_STOP on", ...SCRIPT_OPENING, "set local check_function_bodies = off;"];

export function comment(text: string): string {
  return `-- ${escapeTerminal(text)}\n`;
}

/** A file for psql that is one transaction. */
export async function* asTransaction(
  heading: readonly string[],
  parts: readonly (AsyncIterable<Buffer> | Iterable<Buffer>)[],
): AsyncGenerator<Buffer> {
  yield Buffer.from(`${heading.map(comment).join("")}${OPENING.join("\n")}\n\n`);
  for (const part of parts) yield* part;
  yield Buffer.from("\nCOMMIT;\n");
}

/** What pg_restore would print for the entries. Privileges come last, since they may take away the right to load. */
export async function* asScript(entries: readonly ExtractEntry[], jail: Jail): AsyncGenerator<Buffer> {
  const isLast = ({ kind }: ExtractEntry): boolean => kind === "ACL";
  const current = { tablespace: "", accessMethod: "" };
  for (const entry of [...entries.filter((each) => !isLast(each)), ...entries.filter(isLast)]) {
    const { tablespace, accessMethod } = entry;
    const settings = [
      tablespace !== null && tablespace !== current.tablespace && tablespaceIfPresent(tablespace),
      accessMethod &&
        accessMethod !== current.accessMethod &&
        `SET LOCAL default_table_access_method = ${pg.escapeIdentifier(accessMethod)};\n`,
    ];
    Object.assign(current, {
      tablespace: tablespace ?? current.tablespace,
      accessMethod: accessMethod || current.accessMethod,
    });
    yield Buffer.from([...settings, entry.definition, ownership(entry), entry.copy].filter(Boolean).join(""), "latin1");
    yield* rowsOf(entry, jail);
    yield Buffer.from("\n");
  }
}

export async function* rowsOf({ rows }: Pick<ExtractEntry, "rows">, jail: Jail): AsyncGenerator<Buffer> {
  if (rows === undefined) return;
  yield* readInside(jail, rows);
  yield Buffer.from("\\.\n");
}

function tablespaceIfPresent(name: string): string {
  const found = `(SELECT spcname::text FROM pg_catalog.pg_tablespace WHERE spcname = ${pg.escapeLiteral(name)})`;
  return `SELECT pg_catalog.set_config('default_tablespace', coalesce(${found}, ''), true);\n`;
}
