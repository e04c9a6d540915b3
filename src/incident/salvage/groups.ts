import { groupBy } from "../group-by.ts";
import type { LimitRule, PatchRules, ReferenceRule } from "./rules.ts";
import type { StagedTable } from "./stage.ts";

/** Tables that must be patched in one statement, with the rules that bear on them. */
export interface TableGroup {
  tables: StagedTable[];
  rules: Pick<PatchRules, "references" | "limits">;
}

/**
 * Parts the tables that no rule joins, such as different tenants', and keeps their order. The time that PostgreSQL takes
 * to plan a statement grows with the square of its tables, and a row that is refused has only its own group tried again.
 */
export function independentGroups(all: readonly StagedTable[], { references, limits }: PatchRules): TableGroup[] {
  // A trigger that fires may reach any table.
  if (all.some(({ newTriggers }) => newTriggers.length > 0))
    return [{ tables: [...all], rules: { references, limits } }];
  const rulesOn = groupBy([...references, ...limits], tablesOf);
  const patched = new Set(all.map(({ table }) => table.oid));
  const leaders = new Map<number, number>();
  for (const leader of patched) {
    const joined = new Set(leaders.has(leader) ? [] : [leader]);
    for (const oid of joined) {
      leaders.set(oid, leader);
      for (const other of (rulesOn.get(oid) ?? []).flatMap(tablesOf)) if (patched.has(other)) joined.add(other);
    }
  }
  const leadersOf = (rule: ReferenceRule | LimitRule): number[] =>
    tablesOf(rule).flatMap((oid) => leaders.get(oid) ?? []);
  const [ownReferences, ownLimits] = [groupBy(references, leadersOf), groupBy(limits, leadersOf)];
  return [...groupBy(all, ({ table }) => [leaders.get(table.oid) as number])].map(([leader, tables]) => ({
    tables,
    rules: { references: ownReferences.get(leader) ?? [], limits: ownLimits.get(leader) ?? [] },
  }));
}

function tablesOf(rule: ReferenceRule | LimitRule): number[] {
  return ["child" in rule ? rule.child : rule.rows, rule.parent].flatMap((side) => side?.table.oid ?? []);
}
