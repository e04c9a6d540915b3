import type { Dump, DumpListing } from "../../backup/dump/dump.ts";
import { seriesOf } from "../../backup/dump/names.ts";

/** What a drill that names no database has, so it need not mean a dump of that one. */
export const DEFAULT_DATABASE = "postgres";

/** What comes before and after the database in a file's name, without any date. */
type NamePattern = [start: string, end: string];

/**
 * A folder may hold several databases' dumps. An archive's header says whose it is. A plain script would load into any
 * database, so once some dump is known to be the drill's, a script counts only if its name says that it is too.
 */
export function ofDatabase(listing: DumpListing, database: string): DumpListing {
  const { dumps, damaged, incomplete, growing } = listing;
  const mention = mentionOf(database);
  const claims = (dump: { label: string; database?: string | null }): boolean =>
    dump.database ? dump.database === database : mention.test(dump.label);
  const claimants = [
    ...dumps,
    ...(database === DEFAULT_DATABASE ? [] : [...damaged, ...incomplete, ...growing]),
  ].filter(claims);
  const patterns = patternsOf(claimants, mention);
  const halves = database === DEFAULT_DATABASE ? [] : incomplete.filter(claims);
  const isSplit = halves.some(({ hasTables }) => hasTables) && halves.some(({ hasRows }) => hasRows);
  const hasOwn = isSplit || dumps.some(claims);
  const isOwn = (dump: Dump): boolean => {
    if (dump.format === "pg_dumpall") return true;
    if (hasOwn && !claims(dump)) return false;
    return dump.database ? claims(dump) || claimants.length === 0 : !namesAnother(dump.label, patterns, mention);
  };
  // Damage is passed over only on the better evidence of a dated name.
  const dated = patterns.filter((ends) => /\d/.test(ends.join("")));
  return {
    ...listing,
    dumps: dumps.filter(isOwn),
    damaged: damaged.filter(({ label }) => !namesAnother(label, dated, mention)),
  };
}

function mentionOf(database: string): RegExp {
  return new RegExp(
    String.raw`(?<![\p{L}\p{N}])${database.replace(/[^\p{L}\p{N}]/gu, ".")}(?:(?![\p{L}\p{N}])|(?=\d{4}))`,
    "u",
  );
}

/** Which of these databases a dump of one is of: by its header, or else the longest that its name mentions. */
export function databaseOf({ database, label }: Dump, candidates: readonly string[]): string | undefined {
  return database ?? candidates.filter((name) => mentionOf(name).test(label)).sort((a, b) => b.length - a.length)[0];
}

function patternsOf(files: readonly { label: string }[], mention: RegExp): NamePattern[] {
  const split = files.map(({ label }) => label.split(mention).map(seriesOf)).filter(({ length }) => length > 1);
  return [...new Map(split.map((parts): [string, NamePattern] => [parts.join("\0"), endsOf(parts)])).values()];
}

function endsOf(parts: string[]): NamePattern {
  return [parts[0] ?? "", parts.at(-1) ?? ""];
}

/** Beside shop.sql, both crm.sql and shop_test.sql do. */
function namesAnother(label: string, patterns: readonly NamePattern[], mention: RegExp): boolean {
  const rest = seriesOf(label.split(mention).join("\0"));
  return patterns.some(([start, end]) => {
    const between = rest.slice(start.length, rest.length - end.length);
    // A folder such as weekly/ is no part of a database's name.
    const names = between.split("/").filter((part) => !between.includes("\0") || part.includes("\0"));
    return rest.startsWith(start) && rest.endsWith(end) && names.some((name) => /\p{L}{2}/u.test(name));
  });
}
