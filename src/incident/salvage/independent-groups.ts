import { groupBy } from "../../core/group-by.ts";
import { TABLES_IN_SUBTRANSACTION } from "../grouping.ts";
import type { LimitRule, PatchRules, ReferenceRule } from "./rules.ts";
import type { StagedTable } from "./stage.ts";

/** Tables that are patched in one statement, with the rules that bear on them. */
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
  const joinedSets = groupBy(patched, (oid) => [leaders.get(oid) as number]);
  const groupOf = new Map<number, number>();
  let [group, size] = [0, 0];
  for (const members of joinedSets.values()) {
    if (size > 0 && size + members.length > TABLES_IN_SUBTRANSACTION) [group, size] = [group + 1, 0];
    size += members.length;
    for (const oid of members) groupOf.set(oid, group);
  }
  const groupsOf = (rule: ReferenceRule | LimitRule): number[] =>
    tablesOf(rule).flatMap((oid) => groupOf.get(oid) ?? []);
  const [ownReferences, ownLimits] = [groupBy(references, groupsOf), groupBy(limits, groupsOf)];
  return [...groupBy(all, ({ table }) => [groupOf.get(table.oid) as number])].map(([at, tables]) => ({
    tables,
    rules: { references: ownReferences.get(at) ?? [], limits: ownLimits.get(at) ?? [] },
  }));
}

function tablesOf(rule: ReferenceRule | LimitRule): number[] {
  return ["child" in rule ? rule.child : rule.rows, rule.parent].flatMap((side) => side?.table.oid ?? []);
}
