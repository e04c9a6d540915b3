import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { Scope } from "../core/scope.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { parseHttpUrl, portOf } from "../spec/http-check.ts";
import { DATABASE_PORT, MAIL_PORT, readyPortOf } from "../spec/services.ts";
import { type Gateway, splice } from "./network/gateway.ts";

export const MAIL_OVER_TLS_PORT = 465;
/** Where a deployed application already sends its mail. */
const USUAL_MAIL_PORTS = [25, MAIL_OVER_TLS_PORT, 587];
/** Each service has its own, counted from here. */
export const FIRST_PROXY_PORT = 23_128;

/** The addresses that the drill file shows to be the application's pages. */
function pagesOf({ services, checks }: DrillSpec): URL[] {
  const ready = services.map(({ ready }) => (ready && "url" in ready ? ready.url : ""));
  const probed = checks.map((check) => (check.type === "http" ? check.url : ""));
  return [...ready, ...probed].flatMap((url) => parseHttpUrl(url) ?? []);
}

/** The ports on which the runner listens inside. It leaves alone any that the drill file shows to be a service's. */
export function runnersPorts(drill: DrillSpec): { database: number[]; mail: number[] } {
  const taken = [...drill.services.map(readyPortOf), ...pagesOf(drill).map(portOf)];
  const mail = [MAIL_PORT, ...USUAL_MAIL_PORTS.filter((port) => !taken.includes(port))];
  const named = drill.services.flatMap(({ hosts }) => hosts.flatMap(({ port }) => port ?? []));
  const database = new Set([DATABASE_PORT, ...named.filter((port) => ![...taken, ...mail].includes(port))]);
  return { database: [...database], mail };
}

export interface BrowserPort {
  /** Whose it is, such as `web (port 8080)`. */
  label: string;
  url: string;
}

/**
 * Leads a port of this machine's loopback to each of the application's. It is never the same number, where production's
 * own clients could find it. Connections only go in.
 */
export async function openBrowserPorts(scope: Scope, gateway: Gateway, drill: DrillSpec): Promise<BrowserPort[]> {
  const pages = pagesOf(drill);
  const bare = drill.services
    .flatMap((service) => readyPortOf(service) ?? [])
    .map((port) => new URL(`http://localhost:${port}`));
  const opened: BrowserPort[] = [];
  for (const [port, { protocol, hostname }] of new Map(
    (pages.length > 0 ? pages : bare).map((url) => [portOf(url), url]),
  )) {
    const visitors = new Set<Socket>();
    const listener = createServer({ allowHalfOpen: true }, (visitor) => {
      visitors.add(visitor.on("close", () => visitors.delete(visitor)).on("error", () => visitor.destroy()));
      // The browser shows a service that does not answer as a connection that was reset.
      gateway.connect(hostname, port).then(
        (inside) => (visitor.destroyed ? inside.destroy() : splice(visitor, inside)),
        () => visitor.destroy(),
      );
    });
    await once(listener.listen(0, "127.0.0.1"), "listening");
    scope.defer(() => {
      listener.close();
      for (const visitor of visitors) visitor.destroy();
    });
    const owner = drill.services.find((service) => readyPortOf(service) === port);
    const url = `${protocol}//127.0.0.1:${(listener.address() as AddressInfo).port}/`;
    opened.push({ label: owner ? `${owner.name} (port ${port})` : `port ${port}`, url });
  }
  return opened;
}
