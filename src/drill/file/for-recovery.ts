import { existsSync } from "node:fs";
import { access, constants } from "node:fs/promises";
import { kindOf } from "../../checks/kinds/registry.ts";
import { messageOf, UsageError } from "../../core/errors.ts";
import { nearest } from "../../core/nearest.ts";
import { findMainFile } from "../../postgres/configuration.ts";
import { type CheckResult, skippedResult } from "../../result/check.ts";
import type { Assumption } from "../../result/report.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import { valueAt } from "../../spec/explain.ts";
import { type DroppedKey, readYamlFile, type UnsetPolicy } from "../../spec/yaml-file.ts";
import { withRunbook } from "./load.ts";
import { type Drill, recoverySchema } from "./schema.ts";
import { FOR_SERVICES, isProbe } from "./without-services.ts";

/** A real recovery never reads these. */
const UNREAD = ["notify", "metrics", "target", "targets", "services"];
/** It can do without these. */
const DISPENSABLE = [
  "config",
  "production",
  "runbook",
  "signingKey",
  "history",
  "upload",
  "objectives",
  "window",
  "tabletop",
  "slo",
  "outbound",
];
const DISPENSABLE_IN_SANDBOX = ["workDir", "binDir", "memory", "stallAfter"];

export interface RecoveryNeeds {
  /** Whether the command runs checks of this type. */
  runs?(type: string): boolean;
  /** `--skip-check`. */
  skip?: readonly string[];
  /** The name of a check that the command is about. */
  check?: string;
  /** The command works in a folder of its own, not in `sandbox.workDir`. */
  hasOwnFolder?: boolean;
}

type NamedCheck = Pick<CheckResult, "name" | "type" | "severity"> & { database?: string };

/**
 * Reads a drill file on a host that may lack the old one's files, mounts and variables. What the recovery can do without
 * is set aside with a warning. An erasure ledger is not among that, unless a person says so.
 */
export async function loadForRecovery(path: string, needs: RecoveryNeeds = {}): Promise<Drill> {
  const { value, file, dropped } = await readYamlFile(path, recoverySchema, process.env, whenUnset(needs));
  const warnings = dropped
    .filter(({ at }) => ![...UNREAD, "checks"].includes(String(at[0])))
    .map(({ at, message }) => doesWithout(at.join("."), message));
  const unlessLacking = <T>(key: string, use: Promise<T>): Promise<T | undefined> =>
    use.catch((error: unknown) => {
      if (!(error instanceof UsageError || (error instanceof Error && "syscall" in error))) throw error;
      warnings.push(doesWithout(key, messageOf(error).replace(`${key}: `, "")));
      return undefined;
    });
  const ifUsable = async (
    key: string,
    place: string | undefined,
    probe: (place: string) => Promise<unknown>,
  ): Promise<string | undefined> =>
    place &&
    unlessLacking(
      key,
      probe(place).then(() => place),
    );

  const bare: Drill = { ...value, runbook: undefined, file };
  const drill = (await unlessLacking("runbook", withRunbook(bare, value.runbook))) ?? bare;
  const { workDir, binDir } = drill.sandbox;
  const config = await ifUsable("config", drill.config, findMainFile);
  const sandbox = {
    ...drill.sandbox,
    binDir: await ifUsable("sandbox.binDir", binDir, access),
    workDir: needs.hasOwnFolder
      ? workDir
      : await ifUsable("sandbox.workDir", workDir, (place) => access(place, constants.W_OK)),
  };
  const leavesOutServices = drill.services.length > 0 || dropped.some(({ at }) => at[0] === "services");
  const { checks, skipped } = await sortChecks({ ...drill, leavesOutServices }, dropped, needs);
  const missed = skipped.filter(([, why]) => why !== FOR_SERVICES);
  return {
    ...drill,
    config,
    sandbox,
    checks,
    skippedChecks: skipped.map(([check, why]) => skippedResult({ database: drill.database, ...check }, why)),
    // A backlog is for the cut-over list, and is no reason to withhold the data.
    outbound: { queues: drill.outbound.queues.map((queue) => ({ ...queue, maxPending: undefined })) },
    leavesOutServices,
    skipsAbsentStores: needs.check === undefined,
    warnings: [...missed.map(([check, why]) => aboutSkipped(check, why)), ...warnings],
  };
}

function whenUnset({ skip = [], check: wanted }: RecoveryNeeds): UnsetPolicy {
  return (at, written) => {
    const [key = "", inner = "", field] = at.map(String);
    if (UNREAD.includes(key) || DISPENSABLE.includes(key)) return at.slice(0, 1);
    if (key === "sandbox" && DISPENSABLE_IN_SANDBOX.includes(inner)) return at.slice(0, 2);
    if (key !== "checks" || field === undefined) return "refuse";
    const { name, type } = valueAt(written, at.slice(0, 2)) as NamedCheck;
    if (name === wanted) return "refuse";
    if (type !== "erased" || skip.includes(name)) return at.slice(0, 2);
    // Only the commands that read the ledger stop for it.
    return field === "ledger" ? "leave" : "refuse";
  };
}

async function sortChecks(
  { checks: declared, file, leavesOutServices }: Drill,
  dropped: readonly DroppedKey[],
  { runs = () => false, skip = [] }: RecoveryNeeds,
): Promise<{ checks: CheckSpec[]; skipped: [check: NamedCheck, why: string][] }> {
  const unset = dropped
    .filter(({ at }) => at[0] === "checks")
    .map(({ written, message }) => {
      const { name, type, severity, database } = written as NamedCheck;
      const check: NamedCheck = {
        name: String(name),
        type: String(type),
        severity: severity === "warning" ? severity : "error",
        ...(database && { database: String(database) }),
      };
      return { check, message };
    });
  const names = [...declared, ...unset.map(({ check }) => check)].map(({ name }) => name);
  for (const unknown of skip.filter((name) => !names.includes(name))) {
    const closest = nearest(unknown, names);
    throw new UsageError(
      `--skip-check: ${file.path} has no check "${unknown}"${closest ? `; the nearest is "${closest}"` : ""}.`,
    );
  }
  const checks: CheckSpec[] = [];
  const skipped: [NamedCheck, string][] = [];
  const asked = "--skip-check names it.";
  for (const check of declared) {
    const why = skip.includes(check.name) ? asked : runs(check.type) && (await whyUnable(check));
    if (why) skipped.push([check, why]);
    else checks.push(check);
  }
  for (const { check, message } of unset) {
    if (skip.includes(check.name)) skipped.push([check, asked]);
    else if (leavesOutServices && isProbe(check)) skipped.push([check, FOR_SERVICES]);
    else if (runs(check.type)) skipped.push([check, `It cannot run here: ${message}.`]);
  }
  return { checks, skipped };
}

async function whyUnable(check: CheckSpec): Promise<string | undefined> {
  try {
    await kindOf(check).validate?.(check);
    return undefined;
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    if (check.type !== "erased") return `It cannot run here: ${error.message.replace(/\.$/, "")}.`;
    const remedy = existsSync(check.ledger) ? "Correct it" : "Put it there";
    throw new UsageError(
      `${error.message}\nWithout this ledger, people who were erased could come back. ${remedy}, or add --skip-check ${JSON.stringify(check.name)} and repeat the erasures yourself.`,
    );
  }
}

function doesWithout(key: string, cause: string): Assumption {
  return { id: "host-lacks", text: `Going on without the drill file's ${key}: ${cause.replace(/\.$/, "")}.` };
}

function aboutSkipped({ name, type }: NamedCheck, why: string): Assumption {
  if (type !== "erased") return { id: "check-skipped", text: `The check "${name}" is skipped. ${why}` };
  const text = `The check "${name}" is skipped, so people who were erased may be back. Erase them again before anyone uses the data.`;
  return { id: "erasures-skipped", text };
}
