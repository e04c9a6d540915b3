import { messageOf, UsageError } from "../../core/errors.ts";
import { hideSecretVariables } from "../../core/secrets.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { dryRun } from "../dry-run/dry-run.ts";

/**
 * Plans the drill before anybody begins. Bad input then costs no one's time or notes, and the source's secrets are known
 * before a note can quote one. Returns why the restore is likely to fail, if it is; that is for the drill to report.
 */
export async function preflight(drill: Drill, options: Parameters<typeof dryRun>[1]): Promise<string | undefined> {
  hideSecretVariables(process.env);
  try {
    await dryRun(drill, options);
    return undefined;
  } catch (error) {
    if (error instanceof UsageError || options.signal.aborted) throw error;
    return messageOf(error);
  }
}
