import type { IntegrityProbe, ProbeMethod } from "../probe.ts";
import { checkBtree, checkDownlinks } from "../trees.ts";
import type { IndexFiles, TableFiles, TableScan } from "./job.ts";

/** amcheck takes a microsecond or more for each row and index, where the scan takes a hundredth of that. */
const SMALL_TABLE_PAGES = 1024;

/** It evaluates the index's expressions and condition as the table's owner. */
const findEveryRow: ProbeMethod = { ...checkBtree, remarkIfRefused: "uncompared-indexes" };
/** A prepared transaction that wrote to the table keeps it from its lock. */
const followDownlinks: ProbeMethod = { ...checkDownlinks, remarkIfRefused: "uncompared-indexes" };

function probeOf(method: ProbeMethod, table: TableFiles, index: IndexFiles): IntegrityProbe {
  const { oid, pages, isDrifted: drifted } = index;
  return { aspect: "indexes", oid, cost: table.pages + pages, examines: 0, method, argument: "true, false", drifted };
}

/** Has amcheck look for each row's key in a B-tree. */
export function keysProbe(table: TableFiles, index: IndexFiles): IntegrityProbe {
  return probeOf(findEveryRow, table, index);
}

/** Has amcheck hold a B-tree's inner pages against their children. */
export function linksProbe(table: TableFiles, index: IndexFiles): IntegrityProbe {
  return probeOf(followDownlinks, table, index);
}

/** For the indexes whose keys the scan could not compare: the probes that do so cheaply, and the OIDs of the rest. */
export function leftToCompare(table: TableFiles, scan: TableScan): { probes: IntegrityProbe[]; uncompared: number[] } {
  const trees = table.indexes.filter(({ oid, method }) => method === "btree" && scan.uncompared.includes(oid));
  // Under another collation version, amcheck might blame an index that is sound.
  const cheap = table.pages <= SMALL_TABLE_PAGES ? trees.filter(({ isDrifted }) => !isDrifted) : [];
  return {
    probes: cheap.map((index) => keysProbe(table, index)),
    uncompared: scan.uncompared.filter((oid) => !cheap.some((index) => index.oid === oid)),
  };
}
