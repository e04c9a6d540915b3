import * as z from "zod";

const ms = z.number();

export const serviceFactsSchema = z.object({
  name: z.string(),
  status: z
    .enum(["ready", "running", "failed", "skipped"])
    .describe("running: it has no `ready`, and did not end. skipped: it was not started"),
  message: z.string().nullable().describe("Why it failed; never row data"),
  image: z.string().nullable(),
  imageId: z.string().nullable(),
  role: z.string().nullable(),
  login: z.enum(["tested", "untested", "refused"]).nullable().describe("tested: the copy checked its password"),
  readyMs: ms.nullable().describe("From its start until it was ready"),
  coldMs: ms.nullable().describe("How long its `ready` URL took over its first good answer"),
  warmMs: ms.nullable().describe("The same, asked again at the end"),
  isolation: z
    .object({
      interfaces: z.array(z.string()),
      hostConnection: z.string(),
      uid: z.number().nullable().describe("Null where its image names a user"),
    })
    .nullable(),
});
export type ServiceFacts = z.infer<typeof serviceFactsSchema>;

export const drainSchema = z.object({
  watchedMs: ms.describe("From the first service's start"),
  drained: z.number().describe("By how many messages it shrank, not counting what was added meanwhile"),
  left: z.number(),
  perSecond: z.number().nullable().describe("Measured while it shrank, with the sinks in place of real providers"),
  isLowerBound: z.boolean().optional().describe("It emptied too quickly to time, so the worker is at least that fast"),
});
export type Drain = z.infer<typeof drainSchema>;

/** A declared service that the run never got to. */
export function skippedService(spec: { name: string; image?: string; role?: string }): ServiceFacts {
  const { name, image = null, role = null } = spec;
  const unknown = { message: null, imageId: null, readyMs: null, coldMs: null, warmMs: null, isolation: null };
  return { name, status: "skipped", image, role, login: role === null ? null : "untested", ...unknown };
}
