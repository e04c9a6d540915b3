import type { SpecOf } from "../spec/checks.ts";
import type { DrillSpec } from "../spec/drill.ts";
import type { RelationName } from "./names.ts";
import { namesIn } from "./partial/selection.ts";

/** The `erased` checks, whose ledgers list the rows that must not come back. */
export function ledgersIn(drill: DrillSpec, database: string): SpecOf<"erased">[] {
  return drill.checks
    .filter((check) => check.type === "erased")
    .filter((check) => (check.database ?? drill.database) === database);
}

/** Whether its table is one of these, each `schema.table`. */
export function isAbout(spec: SpecOf<"erased">, names: readonly string[]): boolean {
  return names.some((name) => `.${name}`.endsWith(`.${spec.table}`));
}

/** Whether its `reapply` statements may write one of these tables. A SELECT erases through a function, which may write any. */
export function reappliesTo(spec: SpecOf<"erased">, names: readonly string[]): boolean {
  if (spec.reapply?.some((statement) => /^\s*select\b/i.test(statement))) return true;
  return namesIn(spec.reapply).some((table) => isAbout({ ...spec, table }, names));
}

/** Whether erasing someone may reach these rows: they are its table's, refer to those, or `reapply` may write them. */
export function mayErase(
  spec: SpecOf<"erased">,
  { names, references }: { names: readonly string[]; references: readonly { parents: readonly RelationName[] }[] },
): boolean {
  const parents = references.flatMap(({ parents }) => parents.map(({ name }) => name));
  return isAbout(spec, [...names, ...parents]) || reappliesTo(spec, names);
}
