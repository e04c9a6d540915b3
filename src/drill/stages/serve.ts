import { blamesBackup } from "../../core/errors.ts";
import { Scope } from "../../core/scope.ts";
import { realLocation, repositoriesOf } from "../../evidence/repository-guard.ts";
import type { RecoveredServer } from "../../recovery/recovery.ts";
import { applicable } from "../../result/assumptions.ts";
import { skippedResult } from "../../result/check.ts";
import type { Failure } from "../../result/report.ts";
import { defaultScratch } from "../../sandbox/scratch.ts";
import { innerWorkspace } from "../../sandbox/workspace.ts";
import type { Served } from "../../services/serve.ts";
import { validateServices } from "../../services/validate.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { Target } from "../../spec/target.ts";
import type { Drill } from "../file/schema.ts";
import { isProbe } from "../file/without-services.ts";
import type { RestoreSite } from "../restore-site.ts";
import type { VerifiedCopy } from "./verify.ts";

/** A drill's checks at one target. */
export interface DividedChecks {
  /** They see the data as it was restored. */
  onData: CheckSpec[];
  /** They run once the services are up. */
  probes: CheckSpec[];
  /** They are only for `latest`, which this is not. */
  elsewhere: CheckSpec[];
}

/** A service's `files` and `mounts` are copied, so they must hold neither the backups nor the copy itself. */
export async function checkServiceFiles(drill: Drill): Promise<void> {
  if (drill.services.length === 0) return;
  const scratch = await realLocation(drill.sandbox.workDir ?? defaultScratch());
  await validateServices(drill, { "the repository": await repositoriesOf([drill]), "the scratch folder": [scratch] });
}

export function divideChecks({ checks, services }: DrillSpec, target: Target): DividedChecks {
  const here = checks.filter(({ at }) => at === undefined || at === target.kind);
  const probes = here.filter((check) => services.length > 0 && isProbe(check));
  return {
    onData: here.filter((check) => !probes.includes(check)),
    probes,
    elsewhere: checks.filter((check) => !here.includes(check)),
  };
}

/**
 * Starts the application, unless this machine has already failed the checks. It is stopped again unless it `isKept`
 * for a person to look at. `startupMs` is null if no user was served.
 */
export async function serveCopy(
  site: RestoreSite,
  copy: RecoveredServer,
  { verified, probes, isKept }: { verified: VerifiedCopy; probes: CheckSpec[]; isKept: boolean },
): Promise<{ served?: Served; startupMs: number | null }> {
  const { drill, lifecycle, phases } = site.repository;
  const { run, watchdog } = lifecycle;
  if (drill.services.length === 0) return { startupMs: 0 };
  if (verified.failure && !blamesBackup(verified.failure.code)) return { startupMs: null };
  const { serve } = await import("../../services/serve.ts");
  const scope = new Scope();
  const serving = serve(run, {
    scope,
    drill,
    copy,
    probes,
    workspace: await innerWorkspace(site.workspace, "services"),
    signal: watchdog.signal,
    startup: { begin: () => phases.start("startup"), end: () => phases.end("startup") },
    opensToBrowser: isKept,
  });
  // What is being made when a run is interrupted must be waited for, or it would be left behind.
  site.scope.defer(() => Promise.allSettled([serving]).then(() => lifecycle.close(scope)));
  // Services have timeouts of their own, and may rightly be silent for longer than a stall.
  const served = await watchdog.race(serving);
  const span = phases.spans().get("startup");
  if (!span?.complete) phases.breakOff("startup");
  if (!isKept) await lifecycle.close(scope);
  return { served, startupMs: span?.complete && !served.failure ? span.durationMs : null };
}

/** One account of the checks on the data, the probes and those left out, in the order of the drill file. */
export function withAllChecks(
  drill: DrillSpec,
  verified: VerifiedCopy,
  { onData, elsewhere }: DividedChecks,
  served: Served | undefined,
): VerifiedCopy {
  const probed = [...(served?.outcomes.values() ?? [])];
  const declared = drill.checks.map((check) => {
    const ran = onData.includes(check)
      ? verified.checks[onData.indexOf(check)]
      : served?.outcomes.get(check.name)?.result;
    const database = check.type === "http" ? undefined : (check.database ?? drill.database);
    const why = elsewhere.includes(check) ? "It runs only at latest." : undefined;
    return ran ?? skippedResult({ ...check, database }, why);
  });
  const neverRun = drill.targets.some(({ kind }) => kind === "latest") ? [] : elsewhere.map(({ name }) => `"${name}"`);
  const queues = verified.outbound.filter(({ kind }) => kind === "queue");
  const outbound = verified.outbound.map((item) => {
    if (!served || !queues.includes(item)) return item;
    return { ...item, stopped: "The services could reach only the sinks", drain: served.drains[queues.indexOf(item)] };
  });
  return {
    ...verified,
    checks: [...declared, ...verified.checks.slice(onData.length)],
    excused: [...verified.excused, ...elsewhere.map(({ name }) => name)],
    commandSandboxes: new Map([
      ...verified.commandSandboxes,
      ...probed.flatMap(({ result, isolation }) => (isolation ? [[result.name, isolation] as const] : [])),
    ]),
    outbound: [...outbound, ...(served?.outbound ?? [])],
    assumptions: [
      ...verified.assumptions.filter(({ id }) => id !== "no-checks" || drill.checks.length === elsewhere.length),
      ...(served?.assumptions ?? []),
      ...applicable({
        "checks-not-run":
          neverRun.length > 0 && `No target is latest, so these checks did not run: ${neverRun.join(", ")}.`,
      }),
    ],
    failure: inTurn(verified.failure, served?.failure ?? null),
  };
}

/** The data's failure gives the code, since it may be the cause of the other. */
function inTurn(ofData: Failure | null, ofServices: Failure | null): Failure | null {
  if (!ofData || !ofServices) return ofData ?? ofServices;
  return { ...ofData, message: `${ofData.message} Then, once the services were started: ${ofServices.message}` };
}
