import type { BaseDestination } from "../backup/base-writer.ts";
import type { Scope } from "../core/scope.ts";
import type { Interval, Micros } from "../core/time.ts";
import type { Server } from "../postgres/server.ts";
import type { PassEvidence } from "../result/pass-evidence.ts";
import type { RecoveryExtent } from "../result/projection.ts";
import type { Assumption, Outbound, RecoveryFacts } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Workspace } from "../sandbox/workspace.ts";
import type { Target } from "../spec/target.ts";

/** What one way of recovering knows beyond the rest. */
export interface RecoveryTypes {
  plan: RecoveryPlan;
  loaded: object;
  /** A point at which a copy can stand. */
  stop: unknown;
  server: RecoveredServer;
}

/** One way from a repository to a running server. Nothing here speaks of WAL or LSNs. */
export interface Recovery<T extends RecoveryTypes = RecoveryTypes> {
  plan(target: Target, options: PlanOptions): Promise<T["plan"]>;
  /** Whether one restore can step through both. */
  canShareRestore(a: T["plan"], b: T["plan"]): boolean;
  /** Writes out the backup of plans that share a restore. */
  fetch(plans: readonly T["plan"][], request: RestoreRequest): Promise<FetchedBackup<LoadedBackup<T>>>;
  /** The time of the repository's newest data, whatever the target. It throws if that cannot be told. */
  newestDataAt(): Promise<Micros>;
  /** The times that the listing shows to be recoverable, oldest first. Some may be single moments. */
  listedTimes(): Promise<Interval[]>;
  describe(progress: RecoveryProgress<T>): RecoveryAccount;
}

export interface PlanOptions {
  /** What "2h ago" counts from. */
  now: Date;
  /** A label that overrides the choice of backup. */
  backup?: string;
}

export interface RecoveryPlan {
  target: Target;
  /** The target in a form that names the same point on another day; null if only the recovery can tell. */
  resolved: string | null;
  /** When the target was, if that is known beforehand. */
  time: Micros | null;
  seed: number | null;
}

/** What lets a real restore go on from an interrupted one, and a later one from this. */
export interface Resumable extends Pick<BaseDestination, "earlier" | "downloads"> {
  /** The room that earlier attempts take up. */
  heldBytes: number;
  noteBackup(label: string): Promise<void>;
}

/** What one restore is given to work with. */
export interface RestoreRequest {
  run: Run;
  /** Ends all that the restore started. */
  scope: Scope;
  workspace: Workspace;
  /** Folders for tablespaces that are to live outside the data directory, by oid. */
  tablespaces: ReadonlyMap<string, string>;
  resumable?: Resumable;
  /** Opens the sandbox on the first call, and resolves only once it is proven isolated. */
  sandbox(major: number, leeway?: "or newer"): Promise<Sandbox>;
  /** Keeps a line of PostgreSQL's log. */
  log(line: string): void;
}

export interface FetchedBackup<Loaded> {
  bytes: number;
  /** The files and folders that were written, if no checksum of the backup's own vouches for them. */
  unverified: string[];
  /** Moves it into the sandbox. */
  load(): Promise<Loaded>;
}

/** A backup in its sandbox. `nth` counts its targets in the order that they happened. */
export type LoadedBackup<T extends RecoveryTypes = RecoveryTypes> = T["loaded"] & {
  copy: Copy<T>;
  stopOf(nth: number): T["stop"];
  /** Which target that is; known once it has been reached. */
  planOf(nth: number): T["plan"];
  /** What rules out this target in particular, if anything does. */
  faultOf(plan: T["plan"]): unknown;
};

/** A data directory in a sandbox. It only moves forward; to go back, keep a fork. */
export interface Copy<T extends RecoveryTypes = RecoveryTypes> {
  /** Replays to the stop and waits there, read-only. Null if it cannot answer queries there; a promoted fork can. */
  advance(stop: T["stop"]): Promise<T["server"] | null>;
  /** Replays to the stop and opens for writes. It cannot advance afterwards. */
  promote(stop: T["stop"]): Promise<T["server"]>;
  /** A second, stopped copy of one that is not promoted. */
  fork(): Promise<Copy<T>>;
  /** Stops it and frees its disk space. */
  discard(): Promise<void>;
}

export interface RecoveredServer {
  server: Server;
  /** A database that accepts connections. */
  database: string;
  /** The time of the newest thing known to have happened in it. */
  recoveredTo: Micros;
  /** How much was applied on top of the backup. */
  replayedBytes: number;
  /** For a dump: whether it says nothing of that role, which the copy then lacks or has an empty stand-in for. */
  lacksRole?(role: string): boolean;
  /** Makes all that the server has flushed durable. */
  sync(): Promise<void>;
}

/** How far one target got. */
export interface RecoveryProgress<T extends RecoveryTypes> {
  plan: T["plan"];
  loaded?: LoadedBackup<T>;
  recovered?: T["server"];
}

/** A recovery's part of the report, and of the judge's evidence. */
export interface RecoveryAccount {
  resolved: string | null;
  facts: RecoveryFacts;
  assumptions: Assumption[];
  /** What the backup's configuration would have set going. */
  outbound: Outbound[];
  evidence: Partial<PassEvidence>;
  extent?: RecoveryExtent;
  /** The libraries that the copy's configuration says to preload. A dump has none. */
  preloaded?: string[];
  /** Only of dumps: those of these databases that none in the repository is of, as far as names and headers tell. */
  undumped?(databases: readonly string[]): string[];
}
