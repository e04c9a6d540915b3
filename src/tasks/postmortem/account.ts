import { UsageError } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import type { Micros } from "../../core/time.ts";
import { parsePercent } from "../../spec/slo.ts";
import { type EventEntry, isMilestone, kindOf, type Milestone } from "./vocabulary.ts";
import { readWhen, type TimeDefaults } from "./when.ts";

export interface PersonEvent {
  at: Micros;
  written: string;
  /** `file:line`. */
  where: string;
  milestone: Milestone | null;
  /** The type that people gave it, in their words. */
  label: string | null;
  what: string | null;
  who: string | null;
}

export interface FollowUpAction {
  what: string;
  owner: string | null;
  doneWhen: string | null;
  due: string | null;
}

/** What people say happened. */
export interface IncidentAccount {
  title: string[];
  summary: string[];
  impact: string[];
  rootCause: string[];
  amplifier: string[];
  dataLost: string[];
  /** The share of the service that was down, in per cent. */
  affected: number | null;
  events: PersonEvent[];
  actions: FollowUpAction[];
}

const MAX_PROBLEMS = 10;
const PLACEHOLDER = /^([-–—?._\s]*|tb[acd]\.?|to ?do|n\/?a|unknown|null|~)$/i;

/** Makes sense of the entries of an events file, whichever format they came in. Every fault is named at its line. */
export function readAccount(entries: readonly EventEntry[], given: TimeDefaults): IncidentAccount {
  const account: IncidentAccount = {
    title: [],
    summary: [],
    impact: [],
    rootCause: [],
    amplifier: [],
    dataLost: [],
    affected: null,
    events: [],
    actions: [],
  };
  const setting = (kind: string): string | undefined => entries.find(({ type }) => kindOf(type) === kind)?.what;
  const defaults = { date: setting("date") ?? given.date, zone: setting("zone") ?? given.zone };
  const problems: string[] = [];
  for (const entry of entries) {
    try {
      add(account, entry, defaults);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      if (problems.push(`${entry.where}: ${error.message}`) === MAX_PROBLEMS) break;
    }
  }
  if (problems.length > 0) throw new UsageError(problems.join("\n"));
  return account;
}

function add(account: IncidentAccount, entry: EventEntry, defaults: TimeDefaults): void {
  const kind = kindOf(entry.type);
  const [what, who] = [known(entry.what), known(entry.who)];
  const at = known(entry.at);
  if (at) account.events.push(eventOf(entry, at, defaults));
  switch (kind) {
    case "title":
    case "summary":
    case "impact":
    case "rootCause":
    case "amplifier":
    case "dataLost":
      if (what) account[kind].push(what);
      return;
    case "affected":
      if (what) account.affected = parsePercent(what);
      if ((account.affected ?? 0) > 100) throw new UsageError(`${what} is more than the whole service`);
      return;
    case "action":
      // With a time it is something that was done during the incident, not something left to do.
      if (at && !entry.doneWhen && !entry.due) return;
      if (!what) throw new UsageError("this action does not say what is to be done");
      account.actions.push({ what, owner: who, doneWhen: known(entry.doneWhen), due: known(entry.due) });
      return;
    case null:
      if (!at) throw new UsageError("this event has no time; add one, or give it a type such as action or root cause");
      return;
    default:
    // A milestone whose time is not known yet stays blank in the document.
  }
}

function eventOf(entry: EventEntry, at: string, defaults: TimeDefaults): PersonEvent {
  const kind = kindOf(entry.type);
  return {
    at: readWhen(at, { date: entry.date || defaults.date, zone: entry.zone || defaults.zone }),
    written: [at, entry.zone].filter(Boolean).join(" "),
    where: entry.where,
    milestone: isMilestone(kind) ? kind : null,
    label: known(entry.type),
    what: known(entry.what),
    who: known(entry.who),
  };
}

/** People paste commands and URLs into a timeline, passwords and all. */
function known(text = ""): string | null {
  return PLACEHOLDER.test(text.trim()) ? null : redact(text.trim());
}
