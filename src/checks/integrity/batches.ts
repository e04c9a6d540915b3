import type { IndexFiles, TableFiles } from "./cross-check/job.ts";
import type { IntegrityAspect, IntegrityProbe, ProbeMethod } from "./probe.ts";

/** Small things share a round trip until they add up to this many pages. */
export const BATCH_PAGES = 4096;
/** Opening a relation costs about as much as reading a few pages. */
const OPENING_PAGES = 4;

/** One query's worth of probes that share a method. */
export interface ProbeBatch {
  aspect: IntegrityAspect;
  /** Roughly how many pages it reads. */
  cost: number;
  probes: IntegrityProbe[];
}

/** One thread's job. */
export interface TableBatch {
  cost: number;
  /** A table and its TOAST table are never parted. */
  tables: TableFiles[];
}

export function probeBatches(probes: IntegrityProbe[]): ProbeBatch[] {
  const batches: ProbeBatch[] = [];
  const open = new Map<ProbeMethod, ProbeBatch>();
  for (const probe of probes) {
    let batch = open.get(probe.method);
    if (!batch || batch.probes.length >= probe.method.batchSize || batch.cost + probe.cost > BATCH_PAGES) {
      batch = { aspect: probe.aspect, probes: [], cost: 0 };
      batches.push(batch);
      open.set(probe.method, batch);
    }
    batch.probes.push(probe);
    batch.cost += probe.cost + OPENING_PAGES;
  }
  return batches;
}

export function tableBatches(tables: TableFiles[]): TableBatch[] {
  const batches: TableBatch[] = [];
  for (const group of withTheirToast(tables)) {
    const cost = costOf(group);
    let batch = batches.at(-1);
    if (!batch || batch.cost + cost > BATCH_PAGES) {
      batch = { tables: [], cost: 0 };
      batches.push(batch);
    }
    batch.tables.push(...group);
    batch.cost += cost;
  }
  return batches;
}

/** Roughly how many pages a scan of these tables and their indexes reads. */
export function costOf(tables: TableFiles[]): number {
  return relationsOf(tables).reduce((sum, { pages }) => sum + pages + OPENING_PAGES, 0);
}

/** Each table is in exactly one group, followed by its TOAST table if that is among them. */
export function withTheirToast(tables: TableFiles[]): TableFiles[][] {
  const toastOids = new Set(tables.map(({ toast }) => toast));
  const unclaimed = new Map(tables.filter(({ oid }) => toastOids.has(oid)).map((table) => [table.oid, table]));
  const groups: TableFiles[][] = [];
  for (const table of tables.filter(({ oid }) => !toastOids.has(oid))) {
    const toast = unclaimed.get(table.toast);
    unclaimed.delete(table.toast);
    groups.push(toast ? [table, toast] : [table]);
  }
  // Only a damaged catalog leaves any.
  return [...groups, ...[...unclaimed.values()].map((table) => [table])];
}

export function relationsOf(tables: TableFiles[]): (TableFiles | IndexFiles)[] {
  return tables.flatMap((table) => [table, ...table.indexes]);
}
