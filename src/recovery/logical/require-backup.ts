import type { Dump } from "../../backup/dump/dump.ts";
import { asText } from "../../backup/dump/identifiers.ts";
import type { ScriptSurvey } from "../../backup/dump/survey.ts";
import { DrillError } from "../../core/errors.ts";
import { nameSome } from "../../core/units.ts";
import { DEFAULT_DATABASE } from "./own-dumps.ts";

/** Any of these would load without an error. */
export function requireBackupOf(
  database: string,
  { label }: Dump,
  { hasTables, hasRows, created }: ScriptSurvey,
): void {
  const refusal = (problem: string, hint: string): DrillError =>
    new DrillError("no-backup", `The dump ${label} ${problem}.`, hint);
  const checkJob = "Check which database the job dumps, and that it uses no --schema-only, --data-only or --section.";
  if (!hasTables) throw refusal("defines no tables", checkJob);
  if (!hasRows) throw refusal("has tables and no rows", checkJob);
  const held = [...created.DATABASE].map(asText);
  if (held.length > 0 && database !== DEFAULT_DATABASE && !held.includes(database))
    throw refusal(
      `holds ${nameSome(held, 10)}, and not the database ${database}`,
      "Check the drill's database and its source's path.",
    );
}
