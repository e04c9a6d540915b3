import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { AdminConnection } from "../../postgres/admin-connection.ts";
import { formatSettings } from "../../postgres/configuration.ts";
import { type ControlFile, followParameters } from "../../postgres/control-file.ts";
import type { Server } from "../../postgres/server.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Workspace } from "../../sandbox/workspace.ts";
import type { PrimaryParameters } from "../../wal/contents.ts";
import type { Watchdog } from "../watchdog.ts";
import { explainExit, explainShortReplay } from "./diagnose.ts";
import { type StopLookup, WalFeed } from "./feed/feed.ts";
import type { WalPrefetcher } from "./feed/prefetcher.ts";
import type { ReplayMeter } from "./meter.ts";
import type { PhysicalRepository } from "./plan/repository.ts";
import { cloneFolder, removeWithSiblings, syncDisks, unwrittenBytes } from "./server/disk.ts";
import { restoreCommand, ServerProcess } from "./server/process.ts";
import { type ReplayMode, type ServerProfile, settingsFor } from "./server/settings.ts";
import type { StopPoint } from "./stop.ts";

/** How often a paused server may ask again for what it has before we accept that it will get no further. */
const PATIENCE = 12;
/** A standby announces that it is open a moment after replaying the record that lets it. */
const OPENING_MS = 1000;

/** What all copies of one restore share. */
export interface RestoreContext {
  sandbox: Sandbox;
  workspace: Workspace;
  repository: PhysicalRepository;
  survey: WalPrefetcher;
  guard: Watchdog;
  meter: ReplayMeter;
  control: ControlFile;
  profile: ServerProfile;
  /** The drill's database, for when the usual ones are gone. */
  database: string;
  /** A name and a port for another copy. */
  allot(): { name: string; port: number };
}

/** A server that has provably replayed exactly to `stop`. */
export interface ReplayedServer {
  server: Server;
  /** A database that accepts connections. */
  database: string;
  stop: StopPoint;
}

interface Running {
  process: ServerProcess;
  mode: ReplayMode;
  parameters: PrimaryParameters;
  /** A request that is left unanswered, which is what keeps a paused server where it is. */
  held?: string;
}

/** One data directory in the sandbox. It only moves forward; to go back, keep a fork. */
export class RestoredCluster {
  readonly dataDir: string;
  private readonly contact: AdminConnection;
  private readonly feed: WalFeed;
  private readonly folder: string;
  private running: Running | undefined;

  constructor(
    private readonly site: RestoreContext,
    readonly place: { name: string; port: number },
    frontier: number,
  ) {
    this.dataDir = `${site.sandbox.paths.work}/${place.name}`;
    const address = { sandbox: site.sandbox, port: place.port, major: site.profile.major, dataDir: this.dataDir };
    this.contact = new AdminConnection({ ...address, paused: false }, site.database);
    this.folder = site.workspace.folder("feed");
    this.feed = new WalFeed(site.survey, site.repository, this.folder, frontier);
  }

  /** Replays to the destination and waits there, read-only. Null if it cannot answer queries there; a fork can. */
  advanceTo(destination: StopLookup): Promise<ReplayedServer | null> {
    return this.watched(this.replay("pause", destination));
  }

  /** Replays to the destination and opens for writes. This cannot be undone. */
  promoteAt(destination: StopLookup): Promise<ReplayedServer> {
    return this.watched(this.promote(destination));
  }

  /** A second, stopped copy of a paused or stopped one. */
  async fork(): Promise<RestoredCluster> {
    const { sandbox, guard } = this.site;
    // After a restartpoint a paused server writes nothing that replay from that point would not repair.
    if (this.running?.process.accepting) await this.watched(this.contact.query("checkpoint"));
    else await this.stop("INT");
    const fork = new RestoredCluster(this.site, this.site.allot(), this.feed.frontier);
    fork.contact.login = this.contact.login;
    await guard.race(cloneFolder(sandbox, this.dataDir, fork.dataDir));
    return fork;
  }

  /** Makes all that the server has flushed durable. */
  async sync(paths: readonly string[] = []): Promise<void> {
    const { sandbox, guard } = this.site;
    await guard.watch("syncing to disk", syncDisks(sandbox, [this.dataDir, ...paths]), unwrittenBytes);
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

  /** Stops it and frees its disk space. */
  async discard(): Promise<void> {
    await this.stop("QUIT");
    await this.feed.close();
    await this.site.guard.race(removeWithSiblings(this.site.sandbox, this.dataDir));
  }

  private watched<T>(work: Promise<T>): Promise<T> {
    return this.site.guard.watch("replaying WAL", work, async () => (await this.running?.process.bytesMoved()) ?? 0);
  }

  private async promote(destination: StopLookup): Promise<ReplayedServer> {
    // In place is quicker than starting again, but libraries that a standby must go without are loaded only at a start.
    const inPlace = this.running?.mode === "pause" && this.site.profile.libraries.loadedWithoutWorkers.length === 0;
    if (inPlace && (await this.replay("pause", destination)) && this.running) {
      await this.contact.query("select pg_catalog.pg_promote(false)");
      this.running.mode = "promote";
    } else await this.stop("INT");
    const arrival = (await this.replay("promote", destination)) as ReplayedServer;
    if (inPlace) await this.contact.query("checkpoint");
    return arrival;
  }

  private async replay(mode: ReplayMode, destination: StopLookup): Promise<ReplayedServer | null> {
    const { survey, control } = this.site;
    const checked: StopLookup = () => {
      survey.requireCluster(control.systemId);
      return destination();
    };
    for (let idle = 0; ; ) {
      const running = this.running ?? (await this.start(mode));
      const event = running.held ? { kind: "asks" as const, file: running.held } : await running.process.next();
      running.held = undefined;
      if (event.kind === "exited") throw await this.explain(running, event.status, checked());
      if (event.kind === "ready") {
        if (mode === "promote" && (await this.contact.position()).promoted) return this.arrive(checked());
        continue;
      }
      const reply = await this.site.meter.timeRequest(this.feed.answer(event.file, checked));
      if (!isDeepStrictEqual(running.parameters, this.parameters())) {
        // The WAL ahead raises a limit, and limits are fixed at the start.
        await this.stop("QUIT");
      } else if (reply.kind === "file") {
        idle = 0;
        await this.site.sandbox.put(reply.path, `${this.place.name}.next`);
        running.process.reply("take", reply.obsolete);
        this.site.meter.gave(this.feed.frontier, checked());
      } else if (mode === "pause" && reply.exhausted && (await this.hasHalted(running, checked(), ++idle))) {
        running.held = event.file;
        return running.process.accepting ? this.arrive(checked()) : null;
      } else running.process.reply("absent");
    }
  }

  private async hasHalted({ process }: Running, stop: StopPoint | undefined, idle: number): Promise<boolean> {
    if (process.accepting && (await this.contact.position()).lsn === stop?.end) return true;
    for (let waited = 0; idle >= PATIENCE && !process.accepting && waited < OPENING_MS; waited += 10) await sleep(10);
    return idle >= PATIENCE;
  }

  /** The proof: the server's own position must be the one that we read from the WAL. */
  private async arrive(stop: StopPoint | undefined): Promise<ReplayedServer> {
    const { lsn, promoted } = await this.contact.position();
    if (lsn !== stop?.end) throw await explainShortReplay(this.site.survey, lsn, stop);
    const { server, database } = await this.contact.entrance();
    return { server: { ...server, paused: !promoted }, database, stop };
  }

  private explain({ process }: Running, status: number, stop: StopPoint | undefined): Promise<Error> {
    return explainExit(this.site.survey, { status, logTail: process.logTail, segment: this.feed.current, stop });
  }

  private parameters(): PrimaryParameters {
    return followParameters(this.site.control.parameters, this.site.survey.needs.parameters);
  }

  private async start(mode: ReplayMode): Promise<Running> {
    const { sandbox, survey, profile, meter } = this.site;
    const { name, port } = this.place;
    const parameters = this.parameters();
    const timeline = survey.route.timeline === survey.backup.timeline ? "current" : survey.route.timeline;
    const recovery = {
      port,
      hba_file: `${sandbox.paths.work}/hba.conf`,
      unix_socket_directories: sandbox.paths.sockets,
      restore_command: restoreCommand(name),
      recovery_target_timeline: timeline,
    };
    const file = join(this.folder, "conf");
    await writeFile(file, formatSettings({ ...settingsFor(profile, mode, parameters), ...recovery }));
    await sandbox.put(file, `${name}.conf`);
    this.feed.rewind();
    const signalFile = mode === "pause" ? "standby.signal" : "recovery.signal";
    this.running = {
      process: await ServerProcess.start(sandbox, name, signalFile, (line) => meter.log(line)),
      mode,
      parameters,
    };
    return this.running;
  }
}
