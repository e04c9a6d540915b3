import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Scope } from "../core/scope.ts";
import type { RecoveredServer } from "../recovery/recovery.ts";
import type { Workspace } from "../sandbox/workspace.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { hostnamesOf, type ServiceSpec } from "../spec/services.ts";
import { DatabaseGate } from "./database/gate.ts";
import { Logins } from "./database/logins.ts";
import type { Gateway } from "./network/gateway.ts";
import type { Peer } from "./network/gateway-program.ts";
import type { PrivateNetwork } from "./network/network.ts";
import { openNetwork } from "./network/open.ts";
import { planService } from "./plan.ts";
import { FIRST_PROXY_PORT, MAIL_OVER_TLS_PORT, runnersPorts } from "./ports.ts";
import type { Service } from "./service.ts";
import { makeCertificate } from "./sinks/certificate.ts";
import { Sinks } from "./sinks/sinks.ts";

/** All that the services find around them. A real recovery has no need of it, so making it is no part of the RTO. */
export interface Surroundings {
  gateway: Gateway;
  companion: PrivateNetwork["companion"];
  gate: DatabaseGate;
  logins: Logins;
  sinks: Sinks;
}

export interface SurroundingsRequest {
  scope: Scope;
  drill: DrillSpec;
  copy: RecoveredServer;
  workspace: Workspace;
  signal: AbortSignal;
}

/** Makes the private network, opens the copy and the sinks on it, and gives each service its sandbox. */
export async function buildSurroundings(request: SurroundingsRequest, services: Service[]): Promise<Surroundings> {
  const { scope, drill, copy, workspace, signal } = request;
  const hostnames = hostnamesOf(drill.services);
  const certificate = await makeCertificate(hostnames);
  const certificateFile = join(workspace.folder("certificate"), "certificate.pem");
  await writeFile(certificateFile, certificate.cert);
  const logins = await Logins.open(scope, copy, drill.services, workspace.folder("logins"));
  const gate = new DatabaseGate(logins.server, drill.services, certificate);
  const names = drill.services.map(({ name }) => name);
  const sinks = await Sinks.open(scope, workspace, names, certificate);
  const network = await openNetwork({ scope, sandbox: copy.server.sandbox, workspace, hostnames, signal }, drill);
  const { gateway, companion } = network;

  const hasCompany = services.length > 1 || drill.checks.some(({ type }) => type === "command");
  const serviceOf = (peer: Peer | null): ServiceSpec | undefined =>
    services.find(({ sandbox }) => !hasCompany || (peer && sandbox?.owns(peer)))?.spec;
  const ports = runnersPorts(drill);
  for (const port of ports.database)
    await gateway.listen(port, hasCompany, (client, peer) => gate.take(client, serviceOf(peer)));
  for (const port of ports.mail) {
    const manner = { beginsWithTls: port === MAIL_OVER_TLS_PORT };
    await gateway.listen(port, hasCompany, (client, peer) => sinks.takeMail(client, serviceOf(peer)?.name, manner));
  }
  for (const [index, service] of services.entries()) {
    signal.throwIfAborted();
    const proxyPort = FIRST_PROXY_PORT + index;
    await gateway.listen(proxyPort, false, (client) => sinks.takeRequest(client, service.spec.name));
    const given = { proxyPort, certificateFile, emptyFolder: workspace.folder("working") };
    service.place(await network.prepare(await planService(service.spec, drill, given)));
  }
  return { gateway, companion, gate, logins, sinks };
}
