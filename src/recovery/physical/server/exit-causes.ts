import { isMachineError } from "../../../core/errors.ts";

export type ExitCause = "machine" | "other-build" | "wal-ends-early" | "base" | "replay";

/**
 * What PostgreSQL's last words mean; the first row that matches decides. Only the last three blame the backup, so a
 * phrase belongs there only if nothing on this machine can bring it about.
 */
const CAUSES: [cause: ExitCause, phrases: (string | RegExp)[]][] = [
  ["machine", ["shared memory", "semaphore", "could not fork", "administrator command", "could not restore file"]],
  // A library, a setting or a part of the installation that the sandbox lacks.
  ["machine", ["could not load library", "could not access file", "resource manager with ID"]],
  ["machine", ["configuration file", "configuration parameter", /could not \w+ (file|directory) "\//]],
  ["other-build", ["incompatible with server"]],
  ["wal-ends-early", ["WAL ends before"]],
  ["base", ["backup_label", "control file", "relation mapping", "invalid page", "checksum", "magic"]],
  ["base", [/could not (locate|find) /, /could not (open|read) /, "could not access status"]],
  ["replay", ["WAL redo at", "references to invalid pages", "timeline", "wal_level", "full_page_writes"]],
];

/** `words` name files in the data directory by relative paths. Undefined if we do not recognise them. */
export function causeOfExit(words: string): ExitCause | undefined {
  if (isMachineError(words)) return "machine";
  const says = (phrase: string | RegExp): boolean =>
    typeof phrase === "string" ? words.includes(phrase) : phrase.test(words);
  return CAUSES.find(([, phrases]) => phrases.some(says))?.[0];
}
