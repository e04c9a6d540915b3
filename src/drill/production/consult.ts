import { dirname } from "node:path";
import { DrillError, keepThrown } from "../../core/errors.ts";
import type { Production } from "../../production/answer.ts";
import { askProduction } from "../../production/ask.ts";
import type { ProductionAddress } from "../../production/connection/primary.ts";
import type { Drill } from "../file/schema.ts";

export function addressOf({ production, file }: Drill): ProductionAddress {
  return { url: production ?? "", folder: dirname(file.path) };
}

/**
 * The drill with production's answer, if it names production. This must come before the repository is listed, or an
 * archiver that is working would look like one that loses files.
 */
export async function withProductionsAnswer(
  drill: Drill,
  signal: AbortSignal,
  warn: (text: string) => void,
): Promise<Drill> {
  if (drill.production === undefined) return drill;
  const answer = await askProduction(addressOf(drill), signal).catch(keepThrown(DrillError));
  if (!(answer instanceof DrillError)) return { ...drill, answer, productionSettings: answer.settings };
  if (!signal.aborted) warn(`${answer.message} Going on without it.`);
  return { ...drill, answer };
}

export function answered({ answer }: Drill): Production | undefined {
  return answer instanceof DrillError ? undefined : answer;
}
