import * as z from "zod";
import { type CheckSpec, checkSchema, queueSchema } from "./checks.ts";
import { exerciseKeys } from "./exercise.ts";
import { duration, path, positiveInteger, readWith, size, text } from "./fields.ts";
import { publishKeys } from "./publish.ts";
import type { Runbook } from "./runbook-sections.ts";
import { serviceSchema } from "./services.ts";
import { parseTarget, type Target } from "./target.ts";

const target = readWith(parseTarget);

const sandboxSchema = z.strictObject({
  type: z.enum(["auto", "container", "namespace", "landlock"]).default("auto"),
  image: text.optional().describe("Container image; postgres:MAJOR unless set"),
  transfer: z
    .enum(["auto", "mount", "copy"])
    .default("auto")
    .describe("How files reach a container: a bind mount, or copied through the engine"),
  binDir: path.optional().describe("Folder of the PostgreSQL programs for the namespace and landlock sandboxes"),
  workDir: path
    .optional()
    .describe("Scratch space; unless set, $TMPDIR, or else /tmp, or /var/tmp where /tmp is memory"),
  memory: size.optional().describe("Memory that the copy may use; what is available unless set"),
  stallAfter: duration.prefault("10m").describe("Give up when nothing has moved for this long"),
});

/** Every key of a drill file but `source`, whose shape each backup tool defines for itself. */
export const drillKeys = {
  $schema: z.string().optional(),
  name: text.max(100).regex(/^[^\p{Cc}]*$/u, "must be one line of text"),
  target: target.optional().describe("The point to recover to; latest unless set"),
  targets: z
    .array(target)
    .min(1)
    .optional()
    .describe("Several points; those that need the same backup share one restore"),
  timeline: positiveInteger.optional().describe("Production's timeline, where the archive leaves that in doubt"),
  production: z
    .string()
    .optional()
    .describe("A libpq URL of the primary, for a role with pg_monitor. It is asked once a drill, and never written"),
  database: text.default("postgres").describe("Default database for checks"),
  config: path.optional().describe("Production's postgresql.conf or its folder, where the backup lacks it"),
  sandbox: sandboxSchema.prefault({}),
  recovery: z.enum(["tuned", "as-configured"]).default("tuned"),
  integrity: z.enum(["standard", "deep", "off"]).default("standard"),
  outbound: z.strictObject({ queues: z.array(queueSchema).default([]) }).prefault({}),
  services: z.array(serviceSchema).default([]).describe("The application, started on the copy in this order"),
  checks: z.array(checkSchema).default([]),
  ...exerciseKeys,
  ...publishKeys,
};

type WrittenKeys = z.output<z.ZodObject<typeof drillKeys>>;

/** The rules that span several keys. */
export function checkDrillKeys(drill: WrittenKeys, context: z.RefinementCtx): void {
  const complain = (message: string, ...at: PropertyKey[]): void =>
    context.addIssue({ code: "custom", message, path: at });
  if (drill.target && drill.targets) complain("give target or targets, not both", "targets");
  if (["namespace", "landlock"].includes(drill.sandbox.type) && drill.sandbox.image) {
    complain(`the ${drill.sandbox.type} sandbox takes no image`, "sandbox", "image");
  }
  const names = new Set<string>();
  drill.checks.forEach(({ name }, index) => {
    if (names.has(name)) complain(`two checks are named "${name}"`, "checks", index, "name");
    names.add(name);
  });
}

/** Those that production was given, by lower-case name. */
export interface ProductionSettings {
  major: number;
  inFiles: ReadonlyMap<string, string>;
  onCommandLine: ReadonlyMap<string, string>;
}

/** A loaded drill, less its source. */
export interface DrillSpec extends Omit<WrittenKeys, "$schema" | "target" | "targets" | "runbook" | "checks"> {
  checks: CheckSpec[];
  targets: [Target, ...Target[]];
  runbook?: Runbook;
  /** Its target came from the command line. */
  isAimed?: boolean;
  /** In a real recovery, a check whose store is out of reach or empty is skipped with a warning. */
  skipsAbsentStores?: boolean;
  /** Set once production has answered a drill. */
  productionSettings?: ProductionSettings;
  /** The file has services, which this command does not start. */
  leavesOutServices?: boolean;
  /** Where it was read from, and its text with `${VAR}` unexpanded. */
  file: { path: string; text: string };
}
