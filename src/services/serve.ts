import type { CheckOutcome } from "../checks/run/one.ts";
import { DrillError } from "../core/errors.ts";
import { nameSome } from "../core/units.ts";
import type { Server } from "../postgres/server.ts";
import { applicable } from "../result/assumptions.ts";
import type { Assumption, Failure, Outbound } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import type { Drain, ServiceFacts } from "../result/services.ts";
import type { CheckSpec } from "../spec/checks.ts";
import { Application } from "./application.ts";
import { secretsOf } from "./plan.ts";
import { type BrowserPort, openBrowserPorts } from "./ports.ts";
import { Service } from "./service.ts";
import { buildSurroundings, type Surroundings, type SurroundingsRequest } from "./surroundings.ts";

export interface ServeRequest extends SurroundingsRequest {
  probes: readonly CheckSpec[];
  /** Told when the first service starts, and when the last probe has passed. */
  startup: { begin(): void; end(): void };
  /** A person is to look at the application afterwards. */
  opensToBrowser: boolean;
}

/** What was seen of the application. It keeps running until the request's scope closes. */
export interface Served {
  services: ServiceFacts[];
  /** By check name; a probe that was not reached has none. */
  outcomes: ReadonlyMap<string, CheckOutcome>;
  /** What the sinks took. */
  outbound: Outbound[];
  /** In the order of the drill's queues. */
  drains: (Drain | undefined)[];
  assumptions: Assumption[];
  failure: Failure | null;
  /** The copy, as the runner can reach it while the services run. */
  server: Server;
  browserPorts: BrowserPort[];
}

/** Starts the application on a copy, probes it and watches its workers. Only an interruption or a bug of ours throws. */
export async function serve(run: Run, request: ServeRequest): Promise<Served> {
  const { drill, probes, startup, scope, signal } = request;
  const services = drill.services.map((spec) => new Service(spec, secretsOf(drill)));
  const facts = services.map((service) => service.facts);
  let around: Surroundings;
  try {
    around = await buildSurroundings(request, services);
  } catch (error) {
    if (!(error instanceof DrillError)) throw error;
    const nothing = { outcomes: new Map(), outbound: [], drains: [], assumptions: [], browserPorts: [] };
    return { ...nothing, services: facts, failure: error, server: request.copy.server };
  }

  const application = new Application(run, request, services, around);
  let outbound: Outbound[] | undefined;
  let stoppedBy: unknown;
  try {
    await application.tryLogins();
    await application.watchQueues();
    startup.begin();
    if (await application.startUp(probes)) startup.end();
    await application.settle();
    outbound = around.sinks.describe();
    await application.timeWarmAnswers(probes);
  } catch (error) {
    signal.throwIfAborted();
    stoppedBy = error;
  }
  const failure = await application.explain(stoppedBy);
  const started = services.filter(({ startedAtMs }) => startedAtMs > 0);
  for (const { output } of started) await output.save(run.outDir);
  const isOpen = request.opensToBrowser && started.length > 0;
  return {
    services: facts,
    outcomes: application.outcomes,
    outbound: outbound ?? around.sinks.describe(),
    drains: application.drains,
    assumptions: assumptionsOf(facts, probes, around),
    failure,
    server: around.logins.server,
    browserPorts: isOpen ? await openBrowserPorts(scope, around.gateway, drill) : [],
  };
}

function assumptionsOf(services: ServiceFacts[], probes: readonly CheckSpec[], { logins }: Surroundings): Assumption[] {
  const namesOf = (test: (service: ServiceFacts) => unknown): string =>
    nameSome(
      services.filter(test).map(({ name }) => `"${name}"`),
      10,
    );
  const untested = namesOf(({ login, status }) => login === "untested" && status !== "skipped");
  const superusers = namesOf(({ role }) => role && logins.isSuperuser(role));
  return applicable({
    "login-untested": untested && `The login was not tested for ${untested}: the copy asked for no password.`,
    "service-superuser": superusers && `The role of ${superusers} is a superuser, so no privilege was tested.`,
    "no-probes":
      probes.length === 0 && "No http or command check probed the services, so nothing shows that users were served.",
  });
}
