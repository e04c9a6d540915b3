import { validateChecks } from "../../checks/verify.ts";
import { contains } from "../../core/paths.ts";
import { checkServiceFiles } from "../../drill/stages/serve.ts";
import { refuseInsideRepository, refuseOutputsInRepository } from "../../evidence/repository-guard.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import { findMainFile } from "../../postgres/configuration.ts";
import { refuseTargetInWal } from "../../recovery/logical/plan.ts";
import { requirePrivateNetwork } from "../../services/validate.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import { loadRunbook } from "../../spec/runbook.ts";
import { readWithStandIns } from "./stand-ins.ts";

export type SchedulerName = "systemd" | "cron" | "github" | "kubernetes";

/**
 * Throws what `run` would before it opens the repository, so that nobody learns of it from the first night's alert. A
 * file is looked at only if its path is known, and the job will find the same file there.
 */
export async function refuseAsRunWould(path: string, scheduler: SchedulerName): Promise<void> {
  const { drill, runbook, isToolKnown } = await readWithStandIns(path);
  const { source, sandbox, signingKey, config } = drill;
  const isOnThisMachine = scheduler === "systemd" || scheduler === "cron";
  const isHere = (file: string | undefined): file is string =>
    file !== undefined &&
    !file.includes("${") &&
    (isOnThisMachine || (scheduler === "github" && contains(process.cwd(), file)));

  if (isToolKnown && source.type === "dump") drill.targets.forEach(refuseTargetInWal);
  if (sandbox.type === "landlock" || (scheduler === "kubernetes" && sandbox.type === "auto"))
    requirePrivateNetwork({ ...drill, sandbox: { ...sandbox, type: "landlock" } });
  if (isHere(runbook)) await loadRunbook(runbook);
  if (isHere(signingKey)) await readSigningKey(signingKey);
  if (isHere(config)) await findMainFile(config);
  await validateChecks({ ...drill, checks: drill.checks.filter((check) => filesOf(check).every(isHere)) });
  if (!isOnThisMachine || !isToolKnown || JSON.stringify(source).includes("${")) return;

  const services = drill.services.map((each) => ({
    ...each,
    files: each.files.filter(isHere),
    mounts: each.mounts.filter(isHere),
  }));
  await checkServiceFiles({ ...drill, services });
  await refuseOutputsInRepository(drill);
  if (isHere(sandbox.workDir))
    await refuseInsideRepository([drill], sandbox.workDir, "point sandbox.workDir elsewhere");
}

function filesOf(check: CheckSpec): string[] {
  if (check.type === "erased") return [check.ledger];
  if (check.type === "reconcile") return [check.file];
  return check.type === "command" ? check.files : [];
}
