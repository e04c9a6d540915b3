import type { Database } from "../../../postgres/catalog/databases.ts";
import { probeBatches, tableBatches } from "../batches.ts";
import { type IntegrityFindings, placeOf } from "../findings.ts";
import { lookupProbes } from "../lookups.ts";
import type { IntegrityProbe } from "../probe.ts";
import type { IntegrityWorker, ProbeResult } from "../worker.ts";
import { coverageProbes } from "./coverage.ts";
import type { IndexFiles, TableFiles, TableScan } from "./job.ts";
import type { ScanOptions, TableScanner } from "./scanner.ts";
import { keysProbe, leftToCompare, linksProbe } from "./second-opinions.ts";

/** amcheck overlooks a lacking key up to one time in fifty, by a chance that each call draws anew. */
const KEY_SEARCHES = 4;

interface ScannedTable extends TableScan {
  table: TableFiles;
}

/**
 * Holds tables against their indexes, their visibility maps and the commit log. While other checks run, the server may
 * be writing the very page that is read, so a first look only finds suspects. They are read again once all is still.
 */
export class CrossCheck {
  private readonly suspects = new Map<Database, TableFiles[]>();

  constructor(
    private readonly scanner: TableScanner,
    private readonly findings: IntegrityFindings,
    private readonly copy: { deep: boolean; isPaused: boolean },
  ) {}

  /** Returns the scans of the tables that are no suspects, by their OIDs. */
  async screen(
    worker: IntegrityWorker,
    database: Database,
    tables: TableFiles[],
    options: ScanOptions,
  ): Promise<Map<number, TableScan>> {
    const scanned = await this.scan(tables, worker.signal, options);
    const counts = scanned.flatMap((scan) => coverageProbes(scan.table, scan));
    const miscounted = new Set((await examine(worker, database, counts)).map(({ probe }) => probe.oid));
    const suspects = this.suspects.get(database) ?? [];
    const sound: ScannedTable[] = [];
    for (const scan of scanned) {
      const { table, contradictions, oddKeys, oddLinks } = scan;
      const isOdd = contradictions.length + oddKeys.length + oddLinks.length > 0;
      const isSuspect = isOdd || table.indexes.some(({ oid }) => miscounted.has(oid));
      if (isSuspect) suspects.push(table);
      else sound.push(scan);
    }
    if (suspects.length > 0) this.suspects.set(database, suspects);
    await this.compareTheRest(worker, database, sound);
    return new Map(sound.map((scan) => [scan.table.oid, scan]));
  }

  /** Nothing else may be using the copy. */
  async confirm(worker: IntegrityWorker): Promise<void> {
    if (this.suspects.size === 0) return;
    await this.scanner.flush();
    // A worker writes to the catalog that it enters, so all the reading comes first.
    const scanned: [Database, ScannedTable[]][] = [];
    for (const [database, suspects] of this.suspects)
      for (const { tables } of tableBatches(suspects)) scanned.push([database, await this.scan(tables, worker.signal)]);
    for (const [database, tables] of scanned) {
      try {
        for (const table of tables) await this.report(worker, database, table);
      } catch (error) {
        this.findings.fail("indexes", database.name, `the database "${database.name}"`, error);
        this.findings.unanswered.add(database.name);
      }
    }
  }

  private async scan(tables: TableFiles[], signal: AbortSignal, options?: ScanOptions): Promise<ScannedTable[]> {
    const scans = await this.scanner.scan(tables, signal, options);
    return scans.map((scan, n) => ({ ...scan, table: tables[n] as TableFiles }));
  }

  private async report(worker: IntegrityWorker, database: Database, scanned: ScannedTable): Promise<void> {
    const { findings } = this;
    const nameOf = (oid: number): Promise<string> => worker.nameOf(database, oid);
    // A damaged page contradicts sound ones, which would be blamed with it.
    if (findings.hasDamage(database.name, await nameOf(scanned.table.oid))) return;
    for (const { oid, problem, witness } of scanned.contradictions) {
      const name = await nameOf(oid);
      const witnessName = witness === undefined ? name : await nameOf(witness);
      if ([name, witnessName].some((each) => findings.hasDamage(database.name, each))) continue;
      const what = witness === undefined ? problem : `${problem} ${witnessName}`;
      findings.damage(oid === scanned.table.oid ? "pages" : "indexes", placeOf(database.name, name), what);
    }
    const miscounted = await this.probe(worker, database, coverageProbes(scanned.table, scanned));
    const excused = scanned.table.indexes.filter(({ oid, method }) => method === "btree" && miscounted.has(oid));
    for (const index of scanned.oddLinks) await this.settle(worker, database, [linksProbe(scanned.table, index)]);
    for (const index of new Set([...scanned.oddKeys, ...excused]))
      await this.settleKeys(worker, database, scanned, index);
    await this.compareTheRest(worker, database, [scanned]);
  }

  private async settleKeys(
    worker: IntegrityWorker,
    database: Database,
    { table, oddKeys }: ScannedTable,
    index: IndexFiles,
  ): Promise<void> {
    const isOdd = oddKeys.includes(index);
    // Without amcheck, a count that has an excuse stays a remark.
    if (this.copy.isPaused && !isOdd) return;
    const searches = Array.from({ length: KEY_SEARCHES }, () => keysProbe(table, index));
    if ((await this.settle(worker, database, searches)) && isOdd)
      await this.nameUncompared(worker, database, [index.oid]);
  }

  /** Only amcheck's word fails a B-tree that seems odd. Returns whether it passed each of these probes of one index. */
  private async settle(worker: IntegrityWorker, database: Database, probes: IntegrityProbe[]): Promise<boolean> {
    for (const probe of probes) {
      const name = await worker.nameOf(database, probe.oid);
      // A paused copy cannot load amcheck, and whoever paused it asks again after promoting it.
      if (this.copy.isPaused) this.findings.damage("indexes", placeOf(database.name, name), "it may be damaged");
      if (this.findings.hasDamage(database.name, name)) return false;
      if ((await this.probe(worker, database, [probe])).size > 0) return false;
    }
    return true;
  }

  /** The keys that the scan could not compare. At `deep`, amcheck is given every B-tree anyway. */
  private async compareTheRest(worker: IntegrityWorker, database: Database, scanned: ScannedTable[]): Promise<void> {
    const lookups = scanned.flatMap(({ table, contradictions }) =>
      contradictions.length === 0 ? lookupProbes(table) : [],
    );
    await this.probe(worker, database, lookups);
    if (this.copy.deep || this.copy.isPaused) return;
    const left = scanned.map((scan) => leftToCompare(scan.table, scan));
    const [probes, uncompared] = [left.flatMap((each) => each.probes), left.flatMap((each) => each.uncompared)];
    await this.probe(worker, database, probes);
    await this.nameUncompared(worker, database, uncompared);
  }

  private async nameUncompared(worker: IntegrityWorker, database: Database, oids: number[]): Promise<void> {
    if (oids.length === 0) return;
    const query = `select unnest('{${oids}}'::regclass[])::text as name`;
    for (const { name } of await worker.within(database, (session) => session.catalog<{ name: string }>(query)))
      this.findings.remark("uncompared-indexes", database.name, name);
  }

  /** Returns the OIDs of the relations of which there was something to say. */
  private async probe(worker: IntegrityWorker, database: Database, probes: IntegrityProbe[]): Promise<Set<number>> {
    const results = await examine(worker, database, probes);
    for (const result of results)
      this.findings.observe(database.name, await worker.nameOf(database, result.probe.oid), result);
    return new Set(results.map(({ probe }) => probe.oid));
  }
}

async function examine(worker: IntegrityWorker, database: Database, probes: IntegrityProbe[]): Promise<ProbeResult[]> {
  const results: ProbeResult[] = [];
  for (const batch of probeBatches(probes)) results.push(...(await worker.examine(database, batch.probes)));
  return results;
}
