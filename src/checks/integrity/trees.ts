import { type ProbeMethod, valuesOf } from "./probe.ts";

/** The walk skips pages that the tree has let go of, so a small index is then read whole, and a large one in stretches. */
function treeCheck(call: string): ProbeMethod {
  return {
    // Functions in an index's expressions may rely on the database's search path.
    settings: "reset search_path",
    batchSize: 200,
    query: (batch, tools) =>
      `select n, 'unreadable' as problem from ${valuesOf(batch, tools, "deep, read_whole")}
        where pg_catalog.num_nulls(${tools.prefix}${call},
          case when read_whole then ${tools.prefix}pg_prewarm(oid::pg_catalog.oid, 'buffer', 'main', null, null) else 0 end) > 0`,
  };
}

export const checkBtree: ProbeMethod = treeCheck("bt_index_check(oid::pg_catalog.oid, deep)");
export const checkBtreeAndUniqueness: ProbeMethod = treeCheck("bt_index_check(oid::pg_catalog.oid, deep, deep)");
export const checkDownlinks: ProbeMethod = treeCheck("bt_index_parent_check(oid::pg_catalog.oid)");
export const checkGin: ProbeMethod = treeCheck("gin_index_check(oid::pg_catalog.oid)");
