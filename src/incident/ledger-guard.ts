import pg from "pg";
import { digestFile } from "../core/digest-file.ts";
import { dollarQuoted } from "../postgres/exact-values.ts";
import type { SpecOf } from "../spec/checks.ts";
import { comment } from "./table-dump/script.ts";

/**
 * Erasing someone whose rows production has lost leaves no trace there, so only the ledger can tell a script that it
 * would bring them back. A script therefore runs only while its ledgers are as they were when it was written.
 */
export interface LedgerGuard {
  check: string;
  path: string;
  sha256: string;
  /** The psql variable that can give the ledger's present SHA-256, where the file is not at hand. */
  variable: string;
}

/** To be called before the ledgers are read, so that a change meanwhile counts as one. */
export function readLedgerGuards(ledgers: readonly SpecOf<"erased">[]): Promise<LedgerGuard[]> {
  const guards = ledgers.map(async ({ name, ledger }, at) => ({
    check: name,
    path: ledger,
    sha256: await digestFile(ledger),
    variable: `ledger${at + 1}`,
  }));
  return Promise.all(guards);
}

/** For psql, inside the script's transaction. */
export function guardScript({ check, path, sha256, variable }: LedgerGuard): string {
  const message = `The ledger of the check "${check}" has changed since this script was written, or cannot be read here, so people who were erased could come back.`;
  const hint = `If it has changed, run the salvage or extract that wrote this script again. If it is on another machine, run sha256sum on it there and add -v ${variable}=DIGEST.`;
  const refusal = `raise exception using message = ${pg.escapeLiteral(message)}, hint = ${pg.escapeLiteral(hint)};`;
  const quotedPath = path.replace(/[\\']/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  return `
${comment(`Nobody must have been added to the ledger of "${check}" since this was written.`)}\\set pgrehearse_ledger '${quotedPath}'
\\if :{?${variable}}
  \\set pgrehearse_digest :${variable}
\\else
  \\set pgrehearse_digest \`sha256sum < :'pgrehearse_ledger'\`
\\endif
select pg_catalog.strpos(:'pgrehearse_digest', '${sha256}') = 0 as pgrehearse_changed \\gset
\\if :pgrehearse_changed
  do ${dollarQuoted(`begin ${refusal} end`, "guard")};
\\endif
`;
}
