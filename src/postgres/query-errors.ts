import pg from "pg";
import { codeOf, DrillError, diskFull, isDiskFull, messageOf } from "../core/errors.ts";

/** SQLSTATEs whose messages name only objects, settings and blocks. */
const NEVER_QUOTES_ROWS = /^(0A|21|23|25|3D|40|5[3-8]|XX00[12]|22012|42501|42P18)/;
const FROM_A_FUNCTION = /^(P0|38|39)/;
const LACKING =
  /^(could not (access file|load library|create locale|open collator)|database locale is incompatible|ICU is not supported|could not open (dictionary|stop-word|affix) file)/;
const NOT_PRELOADED = /shared_preload_libraries|must be preloaded|shared memory (wasn.t|is not) initialized/;
const LOST = /^(Connection terminated|Client has encountered a connection error|Client was closed)/;

/** What went wrong, without any value that the message may quote from a row. */
export function describeError(error: unknown): string {
  if (!(error instanceof pg.DatabaseError)) return messageOf(error);
  const { code = "", message, position, hint, routine } = error;
  if (FROM_A_FUNCTION.test(code) || /^(exec_stmt_|PLy_|plperl_)/.test(routine ?? "")) {
    return `a function raised an error, whose text is withheld because it may quote rows (SQLSTATE ${code})`;
  }
  if (code === "55P03") return "a prepared or unfinished transaction holds a lock on what it reads";
  // An error with a position is about the query's own text.
  if (position) return hint ? `${message} (${hint.replace(/\.$/, "")})` : message;
  if (NEVER_QUOTES_ROWS.test(code)) return message;
  return `${openingOf(message)} (SQLSTATE ${code})`;
}

/** One of PostgreSQL's own messages, as far as the first sign that may begin a value. */
export function openingOf(message: string): string {
  const opening = /^(?:date\/time)?[a-z -]*/i.exec(message)?.[0].trim() ?? "";
  return opening === message ? message : `${opening} …`;
}

/** The error as this machine's fault, or null if it may be the backup's or the check's. */
export function machineFault(error: unknown, database: string): DrillError | null {
  if (error instanceof DrillError) return error;
  const code = codeOf(error) ?? "";
  const fromServer = error instanceof pg.DatabaseError;
  if (fromServer ? code === "53100" : isDiskFull(error)) return diskFull(messageOf(error));
  if (fromServer && LACKING.test(error.message) && error.routine !== "exec_stmt_raise") {
    const detail = error.message.startsWith("database locale") ? ` ${error.detail}` : "";
    return new DrillError(
      "sandbox-unavailable",
      `The sandbox lacks something that the database "${database}" needs: ${error.message}.${detail}`,
      "Install that library or locale, or set sandbox.image to an image like production's.",
    );
  }
  if (fromServer && NOT_PRELOADED.test(error.message) && !FROM_A_FUNCTION.test(code)) {
    return new DrillError(
      "sandbox-unavailable",
      `The copy has not loaded a library that the database "${database}" needs: ${error.message}.`,
      "Install it in the sandbox, and give production's configuration with config:, or for drills production:, if the backup lacks it.",
    );
  }
  const lost = fromServer
    ? /^(53[23]00|57P0[123])/.test(code)
    : LOST.test(messageOf(error)) || /^E(PIPE|CONN)/.test(code);
  if (!lost) return null;
  return new DrillError(
    "sandbox-unavailable",
    `The copy stopped answering in the database "${database}": ${messageOf(error)}.`,
    "See PostgreSQL's log beside the report; the sandbox may have run out of memory.",
  );
}

export const DAMAGED_TABLE_HINT =
  "Choose a point that an older backup serves, and run pg_amcheck in production to see if the damage is there too.";

/** Corrupt data, a corrupt index or a missing file. */
export function isCorruption(error: unknown): boolean {
  return error instanceof pg.DatabaseError && /^(XX00[12]|58P01)/.test(error.code ?? "");
}

/** Corruption is the backup's fault. Any other error is returned as it is. */
export function asDamage(error: unknown): unknown {
  if (!isCorruption(error) || machineFault(error, "")) return error;
  const message = `A table that had to be read is damaged: ${describeError(error)}.`;
  return new DrillError("integrity-failed", message, DAMAGED_TABLE_HINT);
}

/** A lock held by a transaction in flight, an unlogged table, or something else that recovery forbids. */
export function isBarredByRecovery(error: unknown): boolean {
  return /^(55P03|40001)/.test(codeOf(error) ?? "") || /during recovery|recovery is in progress/.test(messageOf(error));
}
