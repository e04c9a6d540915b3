import { KeptOutput } from "../checks/kept-output.ts";
import { killedByMachine, NOT_RUNNABLE } from "../checks/user-program.ts";
import { startStopwatch } from "../core/clock.ts";
import { DrillError, sandboxUnavailable } from "../core/errors.ts";
import { redact } from "../core/secrets.ts";
import { formatDuration } from "../core/units.ts";
import { type ServiceFacts, skippedService } from "../result/services.ts";
import type { Readiness, ServiceSpec } from "../spec/services.ts";
import type { DatabaseGate } from "./database/gate.ts";
import { within } from "./deadline.ts";
import type { Gateway } from "./network/gateway.ts";
import type { ServiceProcess, ServiceSandbox } from "./network/network.ts";
import { askUrl, obstacleAtPort, waitUntilClear } from "./readiness.ts";

/** What a failed service printed is withheld, but these say why it failed and quote nothing. */
const CLUES: [RegExp, string][] = [
  [/address already in use|EADDRINUSE/i, "a port that is taken"],
  [/read-only file system|EROFS/i, "a read-only folder, which may belong in mounts"],
  [/No module named|Cannot find (module|package)|cannot load such file/, "a missing module"],
  [/no such file or directory|ENOENT/i, "a missing file, which may belong in files or mounts"],
  [/name resolution|could not (translate|resolve) host|getaddrinfo|no such host/i, "a name that may belong in hosts"],
  [/network is unreachable|ENETUNREACH/i, "an address outside the private network"],
];

/** The system's own words for a machine that has run out. */
const SHORTAGE = /No space left on device|Disk quota exceeded|Cannot allocate memory/i;

export const FAILED_HINT =
  "Unless the drill file is at fault, it would fail after a real recovery too. To look around, use pgrehearse run --keep.";

/** One service, from its start to what the report says of it. */
export class Service {
  readonly facts: ServiceFacts;
  readonly output: KeptOutput;
  /** By `performance.now()`. */
  startedAtMs = 0;
  /** Its status, once it has ended. */
  exitStatus: number | undefined;
  sandbox: ServiceSandbox | undefined;

  constructor(
    readonly spec: ServiceSpec,
    secrets: readonly string[],
  ) {
    this.facts = skippedService(spec);
    this.output = new KeptOutput("service", spec, secrets);
  }

  place(sandbox: ServiceSandbox): void {
    this.sandbox = sandbox;
    Object.assign(this.facts, { isolation: sandbox.isolation, imageId: sandbox.imageId });
  }

  /** Resolves when it is ready. `onExit` is called whenever it ends. */
  async start(
    { gateway, gate }: { gateway: Gateway; gate: DatabaseGate },
    signal: AbortSignal,
    onExit: () => void,
  ): Promise<void> {
    const { ready, timeout, name } = this.spec;
    const clock = startStopwatch();
    this.startedAtMs = performance.now();
    const child = await (this.sandbox as ServiceSandbox).start();
    this.facts.status = "running";
    this.output.follow(child.output);
    void child.exited.then((status) => {
      this.exitStatus = status;
      onExit();
    });
    if (!ready) return;

    const why = await waitUntilClear(timeout, signal, (patience) => this.obstacle(ready, child, gateway, patience));
    if (why === null) return void Object.assign(this.facts, { status: "ready", readyMs: clock() });
    const hint = `If "${name}" is only slow, raise its timeout.`;
    throw this.fail(this.failure(`was not ready within ${formatDuration(timeout)}: ${why}`, gate, hint));
  }

  /** How much longer it may take over a start that nothing shows the end of. */
  get unwatchedMs(): number {
    return this.spec.ready ? 0 : this.startedAtMs + this.spec.timeout - performance.now();
  }

  /** The report tells each service's failure, though only one can be the run's. */
  fail(error: DrillError): DrillError {
    Object.assign(this.facts, { status: "failed", message: redact(error.message) });
    return error;
  }

  /** Asks its `ready` URL once more. */
  async timeWarmAnswer(gateway: Gateway, signal: AbortSignal): Promise<void> {
    const { ready, timeout } = this.spec;
    if (!ready || !("url" in ready) || this.facts.coldMs === null) return;
    const answer = await within(timeout, signal, (patience) => askUrl(gateway, new URL(ready.url), patience));
    this.facts.warmMs = typeof answer === "number" ? answer : null;
  }

  /** What its end means; null while it runs. */
  explainExit(gate: DatabaseGate): DrillError | null {
    const status = this.exitStatus;
    return status === undefined ? null : this.fail(this.failureOfExit(status, gate));
  }

  /** If it complained of this machine, then what went wrong afterwards proves nothing. */
  explainShortage(): DrillError | null {
    const [complaint] = SHORTAGE.exec(this.output.text) ?? [];
    if (!complaint) return null;
    return sandboxUnavailable(
      `The application failed after the service "${this.spec.name}" printed "${complaint}".`,
      "This says nothing about the backup. Give the drill more memory, or more room in its scratch folder.",
    );
  }

  private failureOfExit(status: number, gate: DatabaseGate): DrillError {
    const killed = killedByMachine(`The service "${this.spec.name}"`, status);
    if (killed) return killed;
    if (NOT_RUNNABLE.includes(status)) {
      const hint = "A service sees the programs of /usr, or of its image. Put any other in its files or mounts.";
      return this.failure(`exited with status ${status}: a program is missing or not executable`, gate, hint);
    }
    const stay = status === 0 ? "A service must stay in the foreground; run a task that ends as a command check." : "";
    return this.failure(`exited with status ${status}`, gate, stay);
  }

  private failure(what: string, gate: DatabaseGate, hint: string): DrillError {
    const clue = CLUES.find(([pattern]) => pattern.test(this.output.text))?.[1];
    const context = `${clue ? ` Its output mentions ${clue}.` : ""}${gate.complaintSince(this.startedAtMs)}`;
    return new DrillError(
      "service-failed",
      `The service "${this.spec.name}" ${what}; ${this.output.advice}.${context}`,
      `${hint} ${FAILED_HINT}`.trim(),
    );
  }

  /** Why it is not ready yet, or null. */
  private async obstacle(
    ready: Readiness,
    child: ServiceProcess,
    gateway: Gateway,
    signal: AbortSignal,
  ): Promise<string | null> {
    if ("command" in ready) return obstacleIn(await child.readyStatus());
    if ("url" in ready) {
      const answer = await askUrl(gateway, new URL(ready.url), signal);
      if (typeof answer === "string") return answer;
      this.facts.coldMs = answer;
      return null;
    }
    return obstacleAtPort(gateway, new URL(`http://localhost:${ready.port}`));
  }
}

function obstacleIn(readyStatus: number | null): string | null {
  if (readyStatus === 0) return null;
  if (readyStatus === null) return "its ready command did not end";
  const why = NOT_RUNNABLE.includes(readyStatus) ? ", as when a program is missing or not executable" : "";
  return `its ready command exited with status ${readyStatus}${why}`;
}
