import { mkdtemp } from "node:fs/promises";
import { execa } from "execa";
import { waitFor } from "./programs.ts";

export const engineAnswers = async (env = {}) => !(await execa("docker", ["info"], { env, reject: false })).failed;

/**
 * Private Docker engines, with no network and no firewall rules. Tests count an engine's containers, so a file has one
 * to itself; the next file finds it running, with its images.
 */
export class Engines {
  private readonly started = [];
  private readonly idle = [];

  constructor(private readonly folder: string) {}

  /** Gives its DOCKER_HOST. */
  async borrow() {
    return this.idle.pop() ?? this.start();
  }

  async takeBack(DOCKER_HOST) {
    const docker = execa({ env: { DOCKER_HOST } });
    const { stdout: left } = await docker({ lines: true })`docker ps -aq`;
    // One that is being removed already is refused.
    if (left.length > 0) await docker({ reject: false })`docker rm -fv ${left}`;
    await waitFor(async () => (await docker`docker ps -aq`).stdout === "", "the engine's containers to go");
    this.idle.push(DOCKER_HOST);
  }

  private async start() {
    const home = await mkdtemp(`${this.folder}/engine-`);
    const host = `unix://${home}/docker.sock`;
    const places = { host, "data-root": `${home}/data`, "exec-root": `${home}/exec`, pidfile: `${home}/pid` };
    const flags = Object.entries(places).map(([flag, value]) => `--${flag}=${value}`);
    const offline = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"];
    // Without a network it can pull nothing. Only building the runner's image needs Debian's mirror.
    const unshare = process.env.TEST_IMAGE ? [] : ["--net"];
    const daemon = execa("unshare", [...unshare, "dockerd", ...flags, ...offline], {
      stdio: "ignore",
      reject: false,
      env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
      forceKillAfterDelay: 30_000,
    });
    this.started.push({ home, daemon });
    await waitFor(() => engineAnswers({ DOCKER_HOST: host }), "the Docker engine");
    return host;
  }

  async stop() {
    const stopping = this.started.map(async ({ home, daemon }) => {
      daemon.kill();
      await daemon;
      await execa("umount", [`${home}/exec/netns/default`, `${home}/data`], { reject: false });
    });
    await Promise.all(stopping);
  }
}
