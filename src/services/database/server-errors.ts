import pg from "pg";
import { type DrillError, sandboxUnavailable } from "../../core/errors.ts";
import { describeError, machineFault } from "../../postgres/query-errors.ts";

const HEADER_BYTES = 5;
const ERROR_RESPONSE = "E".charCodeAt(0);
const MOST_ERROR_BYTES = 16_384;
/** A refused login, or a table, column or function that does not exist. */
const NAMES_ONLY = /^(28|42P01|42703|42883)/;
/** An application that puts a value in double quotes is told that there is no such column. */
const QUOTES_ONLY_NAMES = /^[^"]*("[\w.$]+"[^"]*)*$/;
/** Where PostgreSQL applies the connection limit of a role or a database. */
const RESTORED_LIMITS = ["InitializeSessionUserId", "CheckMyDatabase"];

/** Makes a listener for what the server sends, which passes on each error in it and keeps nothing else. */
export function watchForErrors(onError: (error: pg.DatabaseError) => void): (chunk: Buffer) => void {
  let header: number[] = [];
  let left = 0;
  let body: Buffer | null = null;
  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      if (left === 0) {
        header.push(chunk[at++] as number);
        if (header.length < HEADER_BYTES) continue;
        left = Math.max(0, Buffer.from(header).readUInt32BE(1) - 4);
        body = header[0] === ERROR_RESPONSE ? Buffer.alloc(0) : null;
        header = [];
        continue;
      }
      const part = chunk.subarray(at, at + left);
      at += part.length;
      left -= part.length;
      if (body && body.length < MOST_ERROR_BYTES) body = Buffer.concat([body, part]);
      if (body && left === 0) onError(parseError(body));
    }
  };
}

/** Its position is left out: an application's statements hold values, so a message about their text may too. */
function parseError(body: Buffer): pg.DatabaseError {
  const fields = new Map(
    String(body)
      .split("\0")
      .map((field) => [field[0], field.slice(1)]),
  );
  const error = new pg.DatabaseError(fields.get("M") ?? "", body.length, "error");
  return Object.assign(error, { code: fields.get("C"), routine: fields.get("R") });
}

/** Without any value that it may quote from a row. */
export function describeServiceError(error: pg.DatabaseError): string {
  const isRaised = /^(exec_stmt_|PLy_|plperl_)/.test(error.routine ?? "");
  const { code = "", message } = error;
  const isSafe = NAMES_ONLY.test(code) && !isRaised && (code.startsWith("28") || QUOTES_ONLY_NAMES.test(message));
  return isSafe ? message : describeError(error);
}

/** Null unless it is the sandbox's doing. A restored connection limit and an ended session are the application's affair. */
export function faultBehind(error: pg.DatabaseError, database: string): DrillError | null {
  if (error.code?.startsWith("57P0")) return null;
  if (error.code !== "53300") return machineFault(error, database);
  if (RESTORED_LIMITS.includes(error.routine ?? "")) return null;
  return sandboxUnavailable(
    "The services asked for more connections than the copy's max_connections.",
    "Production may allow more, or have a pooler. Make the services' pools smaller, or add the pooler as a service.",
  );
}

export function errorResponse(code: string, message: string): Buffer {
  const body = Buffer.from(`SFATAL\0VFATAL\0C${code}\0M${message}\0\0`);
  const header = Buffer.from([ERROR_RESPONSE, 0, 0, 0, 0]);
  header.writeUInt32BE(body.length + 4, 1);
  return Buffer.concat([header, body]);
}
