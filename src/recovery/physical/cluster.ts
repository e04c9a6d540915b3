import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Lsn } from "../../core/lsn.ts";
import { AdminConnection } from "../../postgres/admin-connection.ts";
import { formatSettings } from "../../postgres/configuration.ts";
import { type ControlFile, followParameters } from "../../postgres/control-file.ts";
import type { Server } from "../../postgres/server.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Workspace } from "../../sandbox/workspace.ts";
import type { PrimaryParameters } from "../../wal/contents.ts";
import { timelineAt } from "../../wal/history.ts";
import type { RecoveredServer } from "../recovery.ts";
import { cloneFolder, removeWithSiblings, syncDisks, unwrittenBytes } from "../server/disk.ts";
import { restoreCommand, ServerProcess } from "../server/process.ts";
import { needsWorkersOff, type ReplayMode, type ServerProfile, settingsFor } from "../server/settings.ts";
import type { Watchdog } from "../watchdog.ts";
import { explainExit, explainShortReplay } from "./diagnose.ts";
import { type StopLookup, WalFeed } from "./feed/feed.ts";
import type { WalPrefetcher } from "./feed/prefetcher.ts";
import type { ReplayMeter } from "./meter.ts";
import type { PhysicalRepository } from "./plan/repository.ts";
import { inferFromCatalog, inferFromExit } from "./preload.ts";
import type { StopPoint } from "./stop.ts";

/** How often a paused server may ask again for what it has before we accept that it will get no further. */
const PATIENCE = 12;
/** A standby announces that it is open a moment after replaying the record that lets it. */
const OPENING_MS = 1000;

/** The folder of the copy that is no fork. */
export const MAIN_COPY = "data";

/** What all copies of one restore share. */
export interface RestoreContext {
  sandbox: Sandbox;
  workspace: Workspace;
  repository: PhysicalRepository;
  /** The highest in the archive, whichever cluster used it. */
  highestTimeline: number;
  prefetcher: WalPrefetcher;
  watchdog: Watchdog;
  meter: ReplayMeter;
  control: ControlFile;
  profile: ServerProfile;
  /** The drill's database, for when the usual ones are gone. */
  database: string;
  onQueryError: Server["onQueryError"];
  /** Some of production's configuration is unknown, so the catalog and the WAL must tell what was preloaded. */
  infersLibraries: boolean;
  /** Tablespace folders that lie outside the data directory. */
  outside: string[];
  log(line: string): void;
  /** How many locks a copy must have room for, if production's settings may give too few. */
  reservedLocks?: number;
  /** A name and a port for another copy. */
  nextFork(): { name: string; port: number };
}

/** A server that has provably replayed exactly to `stop`. */
export interface ReplayedServer extends RecoveredServer {
  stop: StopPoint;
  /** The position that the server itself gave. */
  replayLsn: Lsn;
  /** By the history file that it wrote: the timeline of its last record. Null until it is promoted. */
  timeline: number | null;
}

interface RunningServer {
  process: ServerProcess;
  mode: ReplayMode;
  parameters: PrimaryParameters;
  libraries: ServerProfile["libraries"];
  /** A request that is left unanswered, which is what keeps a paused server where it is. */
  held?: string;
}

/** The `Copy` of a base backup: it answers `restore_command` until its server stands at the stop. */
export class RestoredCluster {
  readonly dataDir: string;
  private readonly admin: AdminConnection;
  private readonly feed: WalFeed;
  private readonly folder: string;
  private running: RunningServer | undefined;

  constructor(
    private readonly context: RestoreContext,
    readonly place: { name: string; port: number },
    frontier: number,
  ) {
    this.dataDir = `${context.sandbox.paths.work}/${place.name}`;
    const address = { sandbox: context.sandbox, port: place.port, major: context.profile.major, dataDir: this.dataDir };
    this.admin = new AdminConnection({ ...address, paused: false }, context.database);
    this.folder = context.workspace.folder("feed");
    this.feed = new WalFeed(context.prefetcher, context, this.folder, frontier);
  }

  async advance(lookup: StopLookup): Promise<ReplayedServer | null> {
    const paused = await this.watched(this.replay("pause", lookup));
    return needsWorkersOff(this.context.profile) ? null : paused;
  }

  async promote(lookup: StopLookup): Promise<ReplayedServer> {
    const promoted = await this.watched(this.replayAndPromote(lookup));
    if (this.place.name === MAIN_COPY) this.context.meter.reportSteps();
    return promoted;
  }

  /** Makes room for this many locks, in this copy and its forks. It must be called before the copy first moves. */
  reserveLocks(count: number): void {
    this.context.reservedLocks = count;
  }

  async fork(): Promise<RestoredCluster> {
    const { sandbox, watchdog } = this.context;
    // After a restartpoint a paused server writes nothing that replay from that point would not repair.
    if (this.running?.process.accepting) await this.watched(this.admin.query("checkpoint"));
    else await this.stop("INT");
    const fork = new RestoredCluster(this.context, this.context.nextFork(), this.feed.frontier);
    fork.admin.login = this.admin.login;
    await watchdog.race(cloneFolder(sandbox, this.dataDir, fork.dataDir));
    return fork;
  }

  /** INT shuts down cleanly; QUIT does not wait. */
  async stop(signal: "INT" | "QUIT"): Promise<void> {
    const { running } = this;
    if (!running) return;
    const status = await this.watched(running.process.stop(signal));
    this.running = undefined;
    if (signal === "INT" && status !== 0) throw await this.explain(running, status, undefined);
  }

  /** Stops it at once, also after the recovery has been aborted, so that its files can be rescued. */
  async abandon(): Promise<void> {
    await this.running?.process.stop("QUIT");
    this.running = undefined;
  }

  async discard(): Promise<void> {
    await this.stop("QUIT");
    await this.feed.close();
    await this.context.watchdog.race(removeWithSiblings(this.context.sandbox, this.dataDir));
  }

  private watched<T>(work: Promise<T>): Promise<T> {
    return this.context.watchdog.watch(
      "replaying WAL",
      work,
      async () => (await this.running?.process.bytesMoved()) ?? 0,
    );
  }

  private async replayAndPromote(lookup: StopLookup): Promise<ReplayedServer> {
    // In place is quicker than starting again, but libraries that a standby must go without are loaded only at a start.
    const inPlace = this.running?.mode === "pause" && !needsWorkersOff(this.context.profile);
    if (inPlace && (await this.replay("pause", lookup)) && this.running) {
      await this.admin.query("select pg_catalog.pg_promote(false)");
      this.running.mode = "promote";
    } else await this.stop("INT");
    const replayed = (await this.replay("promote", lookup)) as ReplayedServer;
    if (inPlace) await this.admin.query("checkpoint");
    return replayed;
  }

  private async replay(mode: ReplayMode, lookup: StopLookup): Promise<ReplayedServer | null> {
    const { prefetcher, control } = this.context;
    const checked: StopLookup = () => {
      prefetcher.requireCluster(control.systemId);
      return lookup();
    };
    for (let idle = 0; ; ) {
      const running = this.running ?? (await this.start(mode));
      const event = running.held ? { kind: "asks" as const, file: running.held } : await running.process.next();
      running.held = undefined;
      if (event.kind === "exited") {
        if (!(await inferFromExit(this.context, running.process.logTail)))
          throw await this.explain(running, event.status, checked());
        this.running = undefined;
        continue;
      }
      if (event.kind === "ready") {
        if (mode === "promote" && (await this.admin.position()).promoted)
          return this.withLibraries(await this.arrive(checked()));
        continue;
      }
      const reply = await this.context.meter.timeRequest(this.feed.answer(event.file, checked));
      if (!isDeepStrictEqual(running.parameters, this.parameters())) {
        // The WAL ahead raises a limit, and limits are fixed at the start.
        await this.stop("QUIT");
      } else if (reply.kind === "file") {
        idle = 0;
        await this.context.sandbox.put(reply.path, `${this.place.name}.next`);
        running.process.reply("take", reply.obsolete);
        this.reportProgress(checked());
      } else if (mode === "pause" && reply.exhausted && (await this.hasHalted(running, checked(), ++idle))) {
        running.held = event.file;
        if (!running.process.accepting) return null;
        const paused = await this.arrive(checked());
        if (await this.hasItsLibraries(paused)) return paused;
        await this.stop("INT");
        idle = 0;
      } else running.process.reply("absent");
    }
  }

  private async hasItsLibraries(replayed: ReplayedServer): Promise<boolean> {
    await inferFromCatalog(this.context, replayed);
    return this.running?.libraries === this.context.profile.libraries;
  }

  /** Libraries are loaded only at a start. */
  private async withLibraries(promoted: ReplayedServer): Promise<ReplayedServer> {
    if (await this.hasItsLibraries(promoted)) return promoted;
    await this.stop("INT");
    const running = await this.start("promote", null);
    const event = await running.process.next();
    if (event.kind === "exited") throw await this.explain(running, event.status, promoted.stop);
    return { ...promoted, server: { ...promoted.server, exited: running.process.exited } };
  }

  private async hasHalted({ process }: RunningServer, stop: StopPoint | undefined, idle: number): Promise<boolean> {
    if (process.accepting && (await this.admin.position()).lsn === stop?.end) return true;
    for (let waited = 0; idle >= PATIENCE && !process.accepting && waited < OPENING_MS; waited += 10) await sleep(10);
    return idle >= PATIENCE;
  }

  /** The proof: the server's own position must be the one that we read from the WAL. */
  private async arrive(stop: StopPoint | undefined): Promise<ReplayedServer> {
    const { lsn, promoted } = await this.admin.position();
    if (lsn !== stop?.end) throw await explainShortReplay(this.context.prefetcher, lsn, stop);
    const { server, database } = await this.admin.entrance();
    const { sandbox, watchdog, outside, prefetcher } = this.context;
    const { backup } = prefetcher;
    return {
      server: {
        ...server,
        paused: !promoted,
        onQueryError: this.context.onQueryError,
        exited: this.running?.process.exited,
      },
      database,
      stop,
      replayLsn: lsn,
      timeline: promoted ? timelineAt(await this.admin.lineage(), stop.lastRecord) : null,
      recoveredTo: stop.lastTime ?? backup.endedBy ?? backup.startedBy,
      replayedBytes: Number(lsn - backup.startLsn),
      sync: () => watchdog.watch("syncing to disk", syncDisks(sandbox, [this.dataDir, ...outside]), unwrittenBytes),
    };
  }

  private reportProgress(stop: StopPoint | undefined): void {
    const { watchdog, meter, prefetcher } = this.context;
    const bytesTo = (lsn: Lsn): number => Math.max(0, Number(lsn - prefetcher.backup.startLsn));
    watchdog.touch();
    meter.reportProgress(
      bytesTo(prefetcher.route.geometry.startOf(this.feed.frontier - 1)),
      stop ? bytesTo(stop.end) : null,
    );
  }

  private explain({ process }: RunningServer, status: number, stop: StopPoint | undefined): Promise<Error> {
    return explainExit(this.context.prefetcher, {
      status,
      logTail: process.logTail,
      dataDir: this.dataDir,
      segment: this.feed.current,
      stop,
    });
  }

  private parameters(): PrimaryParameters {
    const { control, prefetcher, reservedLocks = 0 } = this.context;
    const followed = followParameters(control.parameters, prefetcher.requirements.parameters);
    const locks = Math.ceil(reservedLocks / followed.max_connections);
    return { ...followed, max_locks_per_transaction: Math.max(followed.max_locks_per_transaction, locks) };
  }

  private async start(
    mode: ReplayMode,
    signalFile: string | null = mode === "pause" ? "standby.signal" : "recovery.signal",
  ): Promise<RunningServer> {
    const { sandbox, prefetcher, profile, meter, log } = this.context;
    const { name, port } = this.place;
    const parameters = this.parameters();
    const timeline = prefetcher.route.timeline === prefetcher.backup.timeline ? "current" : prefetcher.route.timeline;
    const recovery = {
      port,
      hba_file: `${sandbox.paths.work}/hba.conf`,
      unix_socket_directories: sandbox.paths.sockets,
      restore_command: restoreCommand(name),
      recovery_target_timeline: timeline,
    };
    const file = join(this.folder, "conf");
    await writeFile(
      file,
      formatSettings({ ...settingsFor(profile, mode, parameters), ...sandbox.serverSettings, ...recovery }),
    );
    await sandbox.put(file, `${name}.conf`);
    this.feed.rewind();
    this.running = {
      process: await ServerProcess.start(sandbox, name, signalFile, {
        onLog(line) {
          log(line);
          meter.noteLog(line);
        },
      }),
      mode,
      parameters,
      libraries: profile.libraries,
    };
    return this.running;
  }
}
