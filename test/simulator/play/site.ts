import { Lab } from "../../support/lab-folder.ts";
import { BasebackupRepository } from "./basebackup.ts";
import { FakeClock } from "./clock.ts";
import { PgbackrestRepository } from "./pgbackrest.ts";
import { Server } from "./server.ts";
import { WalgSite } from "./walg.ts";

const REPOSITORIES = { basebackup: BasebackupRepository, pgbackrest: PgbackrestRepository, walg: WalgSite };

/** Where one history is played: its servers, the clock that they share, and the repository. */
export class Site {
  servers = [];
  /** By the model's timeline: the server that writes it. */
  serverOf = new Map();
  /** By cluster number: a data directory from before anything happened in it. */
  origins = {};

  static async create(model, template) {
    const site = new Site(await Lab.create(), model);
    site.origins[1] = template.dataDir;
    if (model.clocks.some(Boolean)) site.clock = await FakeClock.start(site.lab.path("clock"), model.clocks[0]);
    return site;
  }

  constructor(
    readonly lab,
    readonly model,
  ) {
    this.mirrorDir = lab.path("mirror");
    this.repository = new REPOSITORIES[model.tool](this);
  }

  get env() {
    return this.clock?.env ?? {};
  }

  /** Runs a program on the servers' clock. */
  run(argv, options = {}) {
    return this.lab.exec(argv, { env: this.env, ...options });
  }

  /** Not started, and with no data directory yet. */
  addServer() {
    const number = this.servers.length + 1;
    const server = new Server(this.lab.path(`server${number}`), this.lab.root, 5700 + number, this.env);
    this.servers.push(server);
    return server;
  }

  stopServers(spared = undefined) {
    return Promise.all(this.servers.filter((server) => server !== spared).map((server) => server.stop()));
  }

  async close() {
    // A server cannot stop while its backup is held, as it still is if a step failed meanwhile.
    await Promise.allSettled([this.endBackup?.()]);
    await this.stopServers();
    await this.clock?.stop();
    await this.lab.close();
  }
}
