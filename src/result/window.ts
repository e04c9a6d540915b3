import * as z from "zod";

/** The usual reasons for which a span is unproved. */
export const TOO_FAR = "the repository does not reach back so far";
export const NO_ARCHIVE = "the drill names no WAL archive, so only the end of each backup can be recovered";
export const NOT_YET = "not proved yet";

const time = z.string().describe("ISO 8601, UTC");
const interval = z.object({ from: time, to: time });

const spanSchema = interval.extend({
  state: z
    .enum(["proved", "unproved", "lost", "no-primary", "idle"])
    .describe("no-primary: no server is known to have been running. idle: after the archive's last record"),
  backup: z.string().optional().describe("The backup from which these times are recovered"),
  provedAt: time.optional(),
  why: z.string().optional().describe("What keeps it from being proved"),
  loss: z.string().optional().describe("The name of the loss that explains it"),
});

const lossSchema = z.object({
  name: z.string().describe("What window.accept calls it"),
  code: z.string().nullable().describe("Its failure code; null where nothing is damaged, and no backup was taken"),
  message: z.string(),
  foundAt: time,
  standIn: z.string().optional().describe("An earlier backup that is proved to serve this damaged one's times"),
  accepted: z.string().nullable().describe("The reason that the drill file gives"),
});

export const windowSchema = z.object({
  objective: z.object({ limitMs: z.number(), status: z.enum(["met", "missed", "untested"]) }),
  provedFrom: time.nullable().describe("Every point from here to the archive's end is proved"),
  restored: z.array(z.string()).describe("The backups that this run restored for the window alone"),
  backups: z.array(z.string()).describe("Those that the window needs, oldest first"),
  reread: z.array(z.string()).describe("The backups and WAL that this run read again, without restoring them"),
  readSince: time.nullable().describe("All that is proved has been read since then"),
  spans: z.array(spanSchema).describe("The window from its start to the run's, without gaps"),
  losses: z.array(lossSchema).describe("Newest finding first"),
  durationMs: z.number().describe("This run's work on the window, which is no part of its RTO"),
  isOutOfTime: z.boolean().describe("The budget ran out with work left for the next run"),
});

export const recoverableSchema = z.array(interval);

export type RecoveryWindow = z.infer<typeof windowSchema>;
export type WindowSpan = z.infer<typeof spanSchema>;
export type WindowLoss = z.infer<typeof lossSchema>;

/** How a window stood, in a size that does not grow with the number of its backups. */
export type WindowDigest = Omit<RecoveryWindow, "restored" | "backups" | "reread" | "durationMs">;

export function digestOf({ objective, provedFrom, readSince, isOutOfTime, spans, losses }: WindowDigest): WindowDigest {
  return { objective, provedFrom, readSince, isOutOfTime, spans: joinSpans(spans, ["state", "why", "loss"]), losses };
}

/** Neighbours that are alike in these fields become one span, which has no other field. */
export function joinSpans(spans: readonly WindowSpan[], fields: ["state", ...(keyof WindowSpan)[]]): WindowSpan[] {
  const joined: WindowSpan[] = [];
  for (const span of spans) {
    const { from, to, state } = span;
    const last = joined.at(-1);
    if (last && fields.every((field) => last[field] === span[field])) last.to = to;
    else joined.push({ from, to, state, ...Object.fromEntries(fields.map((field) => [field, span[field]])) });
  }
  return joined;
}

export function durationOf({ from, to }: Pick<WindowSpan, "from" | "to">): number {
  return Date.parse(to) - Date.parse(from);
}

type TimeInState = [state: WindowSpan["state"], ms: number];

/** For every state, the proved time first. */
export function timeByState(spans: readonly WindowSpan[]): [TimeInState, ...TimeInState[]] {
  const inState = (state: WindowSpan["state"]): TimeInState => [
    state,
    spans.reduce((sum, span) => sum + (span.state === state ? durationOf(span) : 0), 0),
  ];
  return spanSchema.shape.state.options.map(inState) as [TimeInState, ...TimeInState[]];
}

/** The times that count against the objective. */
export function openGapsIn({ spans, losses }: Pick<RecoveryWindow, "spans" | "losses">): WindowSpan[] {
  const accepted = new Set(losses.flatMap(({ name, accepted: reason }) => (reason === null ? [] : name)));
  return spans.filter(({ state, loss = "" }) => (state === "unproved" || state === "lost") && !accepted.has(loss));
}
