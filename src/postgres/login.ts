import { backupDamaged, codeOf, messageOf } from "../core/errors.ts";
import { capture, sandboxUnavailable } from "../sandbox/capture.ts";
import { PAGE_BYTES } from "../wal/page.ts";
import { type Server, withClient } from "./server.ts";

const PG_AUTHID = 1260;
const NAME_BYTES = 64;
const NO_SUCH_ROLE = ["28000", "42501"];

/** A way in: a superuser, and a database that accepts connections. */
export interface Login {
  user: string;
  database: string;
}

/** Tries the usual names first. The superuser may have any name, and only the catalog's own file can tell it. */
export async function findLogin(server: Omit<Server, "user">, database: string): Promise<Login> {
  const refusals: unknown[] = [];
  async function attempt(user: string): Promise<Login | undefined> {
    for (const each of new Set(["postgres", "template1", database])) {
      try {
        // Its start-up settings are refused to anyone but a superuser.
        return await withClient({ ...server, user }, each, async () => ({ user, database: each }));
      } catch (error) {
        if (NO_SUCH_ROLE.includes(codeOf(error) ?? "")) return undefined;
        refusals.push(error);
      }
    }
    return undefined;
  }
  let login = await attempt("postgres");
  for (const user of login ? [] : await superusersOnDisk(server)) login ??= await attempt(user);
  if (login) return login;
  throw refusals.length > 0
    ? explainRefusal(refusals[0])
    : sandboxUnavailable(
        "The cluster has no superuser that may log in.",
        "Drills need one: ALTER ROLE … LOGIN in production.",
      );
}

function explainRefusal(error: unknown): Error {
  const detail = error instanceof Error && "detail" in error && error.detail ? ` ${error.detail}` : "";
  const message = `The recovered server refuses connections: ${messageOf(error)}.${detail}`;
  if (/locale|collat/i.test(message))
    return sandboxUnavailable(message, "Install that locale here, or use an image that has it.");
  return /^(XX|58P01|22023|55000)/.test(codeOf(error) ?? "") ? backupDamaged(message) : sandboxUnavailable(message);
}

/** Every version of every row is a candidate; logging in tells which are current. */
async function superusersOnDisk({ sandbox, dataDir }: Omit<Server, "user">): Promise<string[]> {
  const read = async (name: string): Promise<Buffer> =>
    (await capture(sandbox, ["cat", `${dataDir}/global/${name}`])).stdout;
  const map = await read("pg_filenode.map");
  let fileNode = PG_AUTHID;
  for (let at = 8; at + 8 <= map.length; at += 8)
    if (map.readUInt32LE(at) === PG_AUTHID) fileNode = map.readUInt32LE(at + 4);

  const heap = await read(String(fileNode));
  const names = new Set<string>();
  for (let start = 0; start + PAGE_BYTES <= heap.length; start += PAGE_BYTES) {
    const page = heap.subarray(start, start + PAGE_BYTES);
    for (let slot = 24; slot + 4 <= Math.min(page.readUInt16LE(12), PAGE_BYTES); slot += 4) {
      const pointer = page.readUInt32LE(slot);
      if (((pointer >> 15) & 3) !== 1) continue;
      // After the tuple's header: oid, rolname, then rolsuper and, four flags on, rolcanlogin.
      const name = (pointer & 0x7fff) + (page[(pointer & 0x7fff) + 22] ?? 0) + 4;
      if (page[name + NAME_BYTES] && page[name + NAME_BYTES + 4])
        names.add(page.toString("utf8", name, page.indexOf(0, name)));
    }
  }
  return [...names];
}
