import { once } from "node:events";
import { posix } from "node:path";
import { ThreadPool } from "../../../core/thread-pool.ts";
import type { Server } from "../../../postgres/server.ts";
import type { SqlSession } from "../../../postgres/sql-session.ts";
import { BATCH_PAGES, costOf } from "../batches.ts";
import type {
  ClusterState,
  DigestRequest,
  RelationDigest,
  ScanJob,
  ScanPosition,
  TableFiles,
  TableScan,
  ThreadMessage,
} from "./job.ts";
import { readThroughServer } from "./server-files.ts";
import { shareCommitLog } from "./shared-commit-log.ts";

const CLUSTER_STATE = `
  select database_block_size as "pageBytes", blocks_per_segment as "segmentPages",
    split_part(next_xid, ':', 2)::float8 as "nextXid", oldest_xid::text::float8 as "oldestXid",
    next_multixact_id::text::float8 as "nextMultixact", next_multi_offset::text::float8 as "nextMemberOffset"
  from pg_control_init(), pg_control_checkpoint()`;

/** Starting a thread and compiling its loops costs as much as scanning 200 MB, so it waits for the next target. */
const IDLE_MS = 10_000;
const threads = new ThreadPool("dist/checks/integrity/cross-check/thread.js", IDLE_MS);
/** So scans of small tables wait for each other, and get one more thread for each time that they have read this much. */
const PAGES_A_THREAD = 100_000;

export interface ScanOptions {
  needsFingerprints?: boolean;
  earlier?: ScanJob["earlier"];
  /** The scan waits for this, so that it cannot run far ahead of whoever else reads the same pages. */
  onStretch?(position: ScanPosition): Promise<void>;
}

/** Scans a copy's files on threads. */
export class TableScanner {
  private readonly host: ScanJob["host"];
  private flushed!: Pick<ScanJob, "cluster" | "commitLog">;
  private readonly smallScans = new Set<Promise<unknown>>();
  private smallPages = 0;
  private lastRead: Promise<unknown> = Promise.resolve();

  /** The session may be in any database. */
  constructor(
    { sandbox, dataDir }: Server,
    private readonly session: SqlSession,
  ) {
    this.host = sandbox.hostView && { ...sandbox.hostView, dataDirName: posix.relative(sandbox.paths.work, dataDir) };
  }

  /** Has the server write out its buffers. A paused one may keep some, so that its files only hint at what it holds. */
  async flush(): Promise<void> {
    await this.session.client.query("checkpoint");
    const [cluster] = (await this.session.catalog<ClusterState>(CLUSTER_STATE)) as [ClusterState];
    this.flushed = { cluster, commitLog: shareCommitLog(cluster) };
  }

  async scan(tables: TableFiles[], signal: AbortSignal, options: ScanOptions = {}): Promise<TableScan[]> {
    const cost = costOf(tables);
    if (cost > BATCH_PAGES) return this.onThread({ tables }, signal, options);
    this.smallPages += cost;
    while (this.smallScans.size > Math.floor(this.smallPages / PAGES_A_THREAD)) await Promise.race(this.smallScans);
    const scan = this.onThread<TableScan>({ tables }, signal, options);
    // Only its own caller is to hear of a failure.
    const ended: Promise<unknown> = Promise.allSettled([scan]).then(() => this.smallScans.delete(ended));
    this.smallScans.add(ended);
    return scan;
  }

  digest(digests: DigestRequest, signal: AbortSignal): Promise<RelationDigest[]> {
    return this.onThread({ tables: [], digests }, signal, {});
  }

  private async onThread<Result extends TableScan | RelationDigest>(
    work: Pick<ScanJob, "tables" | "digests">,
    signal: AbortSignal,
    { needsFingerprints = false, earlier, onStretch }: ScanOptions,
  ): Promise<Result[]> {
    const worker = threads.take();
    const isAnswered = new Int32Array(new SharedArrayBuffer(4));
    const job: ScanJob = { ...this.flushed, ...work, host: this.host, needsFingerprints, earlier, isAnswered };
    try {
      worker.postMessage(job);
      for (;;) {
        const [message] = (await once(worker, "message", { signal })) as [ThreadMessage];
        if ("results" in message) {
          threads.giveBack(worker);
          return message.results as Result[];
        }
        if ("position" in message) await onStretch?.(message.position);
        else worker.postMessage(await this.inTurn(() => readThroughServer(this.session.client, message.ranges)));
        Atomics.store(isAnswered, 0, 1);
        Atomics.notify(isAnswered, 0);
      }
    } catch (error) {
      await worker.terminate();
      signal.throwIfAborted();
      throw error;
    }
  }

  /** The threads share one connection. */
  private inTurn<T>(read: () => Promise<T>): Promise<T> {
    const result = this.lastRead.then(read, read);
    this.lastRead = result;
    return result;
  }
}
