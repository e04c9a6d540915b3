/** The names that people give each field of an event or an action. */
export const FIELDS = {
  at: ["time", "at", "when", "timestamp", "datetime", "date and time"],
  date: ["date", "day"],
  zone: ["zone", "timezone", "tz"],
  type: ["type", "kind", "milestone", "category", "event type", "phase", "stage"],
  event: ["event"],
  what: [
    "what",
    "what happened",
    "description",
    "text",
    "note",
    "notes",
    "details",
    "message",
    "summary",
    "title",
    "action",
    "task",
    "comment",
  ],
  who: ["who", "owner", "by", "person", "actor", "author", "assignee"],
  doneWhen: ["doneWhen", "check", "result", "verify", "verification", "acceptance", "success criteria"],
  due: ["due", "due date", "deadline"],
};

const MILESTONES = {
  start: ["start", "started", "began", "onset", "incident start", "incident started", "impact start", "outage start"],
  detected: ["detected", "detect", "detection", "noticed", "alert", "alerted", "paged"],
  decision: ["decision", "decisions", "decide", "decided"],
  recovered: ["trafficBack", "recovered", "resolved", "traffic restored", "service restored", "end", "ended"],
};

export const KINDS = {
  ...MILESTONES,
  title: ["title", "incident"],
  summary: ["summary"],
  impact: ["impact"],
  rootCause: ["rootCause", "root causes", "cause"],
  amplifier: ["amplifiers", "amplifier", "contributing factor", "contributing factors"],
  dataLost: ["dataLost", "data loss"],
  affected: ["affected"],
  action: ["actions", "action", "action item", "action items", "follow-up", "follow-ups"],
  date: FIELDS.date,
  zone: FIELDS.zone,
};

export type Milestone = keyof typeof MILESTONES;
export type EventField = keyof typeof FIELDS;

/** One row of a CSV file or one item of a YAML file, still as text. `where` is `file:line`. */
export type EventEntry = { where: string } & Partial<Record<Exclude<EventField, "event">, string>>;

function lookUp<Key extends string>(names: Record<Key, string[]>): (written?: string) => Key | null {
  const fold = (text: string): string => text.toLowerCase().replace(/[^\p{L}\d]/gu, "");
  const keys = new Map((Object.keys(names) as Key[]).flatMap((key) => names[key].map((name) => [fold(name), key])));
  return (written = "") => keys.get(fold(written)) ?? null;
}

export const fieldOf = lookUp(FIELDS);
export const kindOf = lookUp(KINDS);

export function isMilestone(kind: string | null): kind is Milestone {
  return kind !== null && Object.hasOwn(MILESTONES, kind);
}

/** Gathers named values into an entry. "Event" holds the type in some files and the description in others. */
export function entryOf(where: string, values: readonly (readonly [EventField, string])[]): EventEntry {
  const entry: EventEntry = { where };
  const typed = values.some(([field, value]) => field === "type" && value !== "");
  for (const [field, value] of values) {
    if (value.trim() === "") continue;
    const key = field !== "event" ? field : !typed && kindOf(value) ? "type" : "what";
    entry[key] = entry[key] ? `${entry[key]}${key === "what" ? ";" : ""} ${value.trim()}` : value.trim();
  }
  // A lone "date" key may hold the whole time.
  return !entry.at && entry.date?.includes(":") ? { ...entry, at: entry.date, date: undefined } : entry;
}
