import * as z from "zod";
import { PHASES } from "../core/phases.ts";
import { checkResultSchema } from "./check.ts";
import { informedTurnSchema } from "./drill-record.ts";
import { errorBudgetSchema } from "./error-budget.ts";
import { gameDaySchema } from "./game-day.ts";
import { incidentKeys } from "./incident.ts";
import { productionSchema } from "./production.ts";
import { projectionSchema } from "./projection.ts";
import { drainSchema, serviceFactsSchema } from "./services.ts";
import { recoverableSchema, windowSchema } from "./window.ts";

export const SCHEMA_VERSION = 1;

const SANDBOX_TYPES = ["container", "namespace", "landlock"] as const;

const ms = z.number();
const time = z.string().describe("ISO 8601, UTC");
const basis = z.enum(["measured", "declared", "untested"]);

const failureSchema = z.object({ code: z.string(), message: z.string(), hint: z.string() });
const assumptionSchema = z.object({
  id: z.string(),
  text: z.string(),
  settled: z.string().optional().describe("Why nothing is left to do about it, which makes it a standing limit"),
});

const phaseSchema = z.object({
  name: z.enum(PHASES),
  basis,
  startMs: ms.nullable().describe("Since the run started; null unless measured"),
  durationMs: ms.nullable(),
  declaredMs: ms.nullable().describe("What the team believed, whether or not it was then measured"),
  complete: z.boolean().describe("False when the run ended inside this phase, or people did only some of its steps"),
  bytes: z.number().nullable(),
  steps: z.array(z.object({ name: z.string(), durationMs: ms })).describe("Measured parts; they may overlap"),
});

const objectiveSchema = z.object({ limitMs: ms, status: z.enum(["met", "missed", "untested"]) }).nullable();

const recoverySchema = z.object({
  backup: z.string(),
  backupStartedAt: time.optional(),
  backupEndedAt: time.nullable(),
  postgresMajor: z.number().nullable(),
  systemId: z.string().optional().describe("The cluster's system identifier, if the run got far enough to learn it"),
  dumpTakenAt: time.optional().describe("Only for a dump"),
  timeline: z.number().nullable().describe("The timeline replayed, not the one that promotion opened; null for a dump"),
  lsn: z.string().nullable().describe("The end of the last record replayed"),
  lastCommitAt: time.nullable(),
  procedure: z.enum(["tuned", "as-configured"]),
  baseBytes: z.number().nullable().describe("Read from the repository for the base, as stored"),
  walBytes: z.number().nullable().describe("WAL replayed"),
  restoredBytes: z.number().nullable().describe("The base once unpacked"),
  firstSegment: z.string().nullable(),
  lastSegment: z.string().nullable(),
  verified: z
    .object({ against: z.string(), files: z.number().nullable() })
    .nullish()
    .describe("What the base's files were held against, and how many matched; null if nothing records them"),
  pageCache: z.enum(["warm", "cold", "mixed"]).nullable().describe("Whether the repository was read from memory"),
  directory: z.string().nullable().describe("restore: where the data directory is"),
});

const outboundSchema = z.object({
  kind: z.string(),
  name: z.string(),
  database: z.string().optional(),
  stopped: z.string().describe("How it was kept from acting"),
  pending: z.number().nullable().optional().describe("How many of a queue's messages would be sent again"),
  oldestMs: ms.nullable().optional().describe("Age of the oldest, at the recovery point"),
  drainMs: ms.nullable().optional().describe("Pending ÷ the declared rate"),
  drain: drainSchema.optional().describe("What became of a queue while the services ran"),
  caught: z.number().optional().describe("How many messages the mail sink took from this service"),
  refused: z.number().optional().describe("How many of this service's requests the proxy refused"),
  hosts: z.array(z.string()).optional().describe("Where they were meant to go; the first fifty"),
});

const sandboxSchema = z.object({
  type: z.enum(SANDBOX_TYPES),
  image: z.string().nullable(),
  imageId: z.string().nullable(),
  postgresVersion: z.string(),
  transfer: z.enum(["mount", "copy"]),
  isolation: z
    .object({
      interfaces: z.array(z.string()),
      hostConnection: z.string(),
      uid: z.number(),
      denied: z.array(z.string()).optional().describe("landlock: what the probe tried, and was refused"),
    })
    .nullable(),
});

const sourceToolSchema = z.object({
  name: z.string(),
  version: z.string(),
  role: z.enum(["ran", "wrote"]).describe("It ran in this run, or the repository says that it wrote the backup"),
});

const sourceSchema = z.object({
  type: z.string(),
  location: z.string(),
  /** Null for a source that cannot tell. */
  remote: z.boolean().nullable(),
  retries: z.number(),
  hedges: z.number(),
  mirrors: z
    .array(z.string())
    .optional()
    .describe("Every copy of the repository, if there are several; `location` is one"),
  tools: z.array(sourceToolSchema).optional().describe("The backup tools whose versions are known"),
});

export const reportSchema = z.object({
  schemaVersion: z.literal(SCHEMA_VERSION),
  runId: z.string(),
  drill: z.string(),
  kind: z.enum(["drill", "tabletop", "restore", "bisect", "salvage", "extract"]),
  startedAt: time,
  rehearsal: z
    .object({
      asWritten: z
        .boolean()
        .describe("False with --target, --backup, --keep or --attended; such a run changes no state or trend"),
      targets: z.number().describe("How many reports the run made"),
      expectEveryMs: ms,
      turn: informedTurnSchema
        .optional()
        .describe("Its place among the drill's runs, and what those before it had shown"),
    })
    .optional()
    .describe("drill: how the run counts"),
  verdict: z.enum(["passed", "failed", "objective-missed", "error", "cancelled"]),
  failure: failureSchema.nullable(),
  runner: z.object({
    version: z.string(),
    node: z.string(),
    user: z.string(),
    host: z.string(),
    platform: z.string(),
    cores: z.number(),
    memoryBytes: z.number(),
  }),
  source: sourceSchema.nullable(),
  sandbox: sandboxSchema.nullable(),
  target: z.object({ requested: z.string(), resolved: z.string().nullable(), seed: z.number().nullable() }),
  recovery: recoverySchema.nullable(),
  phases: z.array(phaseSchema),
  rto: z.object({
    writableMs: ms.nullable(),
    measuredMs: ms.nullable(),
    serverWaitMs: ms.optional().describe("What the declared provision exceeds the sandbox's start by; in totalMs"),
    totalMs: ms.nullable(),
    lowerBoundMs: ms.nullable(),
    excludes: z.array(z.enum(PHASES)).describe("Untested phases, which totalMs leaves out"),
    objective: objectiveSchema,
  }),
  rpo: z.object({ ms: ms.nullable(), basis, newestRecordAt: time.nullable(), objective: objectiveSchema }),
  production: productionSchema.optional(),
  window: windowSchema.optional().describe("drill: with objectives.window, in a run of the drill as written"),
  recoverable: recoverableSchema
    .optional()
    .describe("drill: without a window, the times that the listing shows to be recoverable. They are not proved"),
  projection: projectionSchema.nullable().optional(),
  errorBudget: errorBudgetSchema.nullable(),
  checks: z.array(checkResultSchema),
  services: z.array(serviceFactsSchema).optional(),
  outbound: z.array(outboundSchema),
  assumptions: z.array(assumptionSchema),
  cutover: z
    .array(z.string())
    .optional()
    .describe(
      "restore: what is left for the operator to do, in order. Each line after a step's first is a shell command",
    ),
  discarded: z
    .object({
      commits: z.number(),
      ms: ms.nullable().describe("From the target to the last of them"),
      isLowerBound: z
        .boolean()
        .describe("Some later WAL is missing or unreadable, or production's timeline is in doubt"),
    })
    .optional()
    .describe("restore: the archived commits that its target leaves behind"),
  gameDay: gameDaySchema.optional().describe("run --attended: the people's steps and notes"),
  ...incidentKeys,
});

export type Report = z.infer<typeof reportSchema>;
export type Verdict = Report["verdict"];
export type Failure = z.infer<typeof failureSchema>;
export type Assumption = z.infer<typeof assumptionSchema>;
export type Phase = z.infer<typeof phaseSchema>;
export type Objective = z.infer<typeof objectiveSchema>;
export type RecoveryFacts = z.infer<typeof recoverySchema>;
export type Outbound = z.infer<typeof outboundSchema>;
export type SandboxFacts = z.infer<typeof sandboxSchema>;
export type SourceFacts = z.infer<typeof sourceSchema>;
export type SourceTool = z.infer<typeof sourceToolSchema>;

/** Whether it says anything of a drill's state. Anything else is an exercise, an incident, or a person looking around. */
export function isRehearsal({ kind, rehearsal }: Report): boolean {
  return kind === "drill" && rehearsal?.asWritten !== false;
}
