import type { FetchedDump } from "../../../backup/dump/dump.ts";
import { type DrillError, unknownCause } from "../../../core/errors.ts";
import { nameMatcher } from "../../../core/name-patterns.ts";
import { nameSome } from "../../../core/units.ts";
import type { Candidates } from "../../../result/assumptions.ts";
import type { DoubtfulTable } from "./proof.ts";

/** What a dump and its drill say about row security, and the tables that the rows leave in doubt. */
export interface RowSecurityDoubt extends Pick<FetchedDump, "usedRowSecurity" | "declared"> {
  tables: DoubtfulTable[];
}

const DUMP_WITHOUT = "without --enable-row-security, as a role with BYPASSRLS";

/**
 * A declaration names its tables, and those that may be empty apart. So a job that begins to filter is still caught when
 * another table loses its proof, or one of these its rows. Its role may have seen every row, so this blames nobody.
 */
export function refusalOf(
  label: string,
  { usedRowSecurity, declared = {}, tables }: RowSecurityDoubt,
): DrillError | undefined {
  if (declared.allowRowSecurity || tables.length === 0) return undefined;
  const ifMeant = "If only the rows that policies show are meant to be kept, set source.allowRowSecurity: true.";
  if (usedRowSecurity)
    return unknownCause(
      `The dump ${label} was made with --enable-row-security, so it lacks any rows that policies hid in ${namesOf(tables)}.`,
      `Dump ${DUMP_WITHOUT}. ${ifMeant}`,
    );

  const isTrusted = nameMatcher(declared.bypassesRowSecurity?.tables ?? []);
  const mayBeEmpty = nameMatcher(declared.bypassesRowSecurity?.emptyTables ?? []);
  const undeclared = tables.filter(({ name }) => !mayBeEmpty(name));
  const empty = undeclared.filter(({ isEmpty }) => isEmpty);
  const filled = undeclared.filter(({ name, isEmpty }) => !isEmpty && !isTrusted(name));
  const cases = [
    { some: filled, loss: "some rows of", remedy: "those with rows in source.bypassesRowSecurity.tables" },
    {
      some: empty,
      loss: "every row of",
      remedy: "those that are empty in production in source.bypassesRowSecurity.emptyTables",
    },
  ].filter(({ some }) => some.length > 0);
  if (cases.length === 0) return undefined;
  const losses = cases.map(({ some, loss }) => `${loss} ${namesOf(some)}`).join(", and ");
  return unknownCause(
    `The dump ${label} may lack ${losses}. Its format does not record whether row-level security hid any, and the rows that it has do not rule that out.`,
    `See that the job dumps ${DUMP_WITHOUT}, and then list ${cases.map(({ remedy }) => remedy).join(", and ")}. ${ifMeant}`,
  );
}

/** For a dump that was not refused. */
export function assumedOfRowSecurity({ usedRowSecurity, declared, tables }: RowSecurityDoubt): Candidates {
  if (tables.length === 0) return {};
  if (!declared?.allowRowSecurity)
    return {
      "row-security-declared": `The drill file declares that pg_dump bypassed row-level security in ${namesOf(tables)}. The dump does not show it.`,
    };
  return {
    "row-security": `The dump ${usedRowSecurity ? "has" : "may have"} only the rows that policies showed to pg_dump's role in ${namesOf(tables)}.`,
  };
}

function namesOf(tables: DoubtfulTable[]): string {
  return nameSome(tables.map(({ name }) => name).sort(), 20);
}
