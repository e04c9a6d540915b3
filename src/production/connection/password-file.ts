import { readFile, stat } from "node:fs/promises";
import { ifUnreadable } from "../../core/errors.ts";

/** libpq looks up its built-in socket folder as localhost. These are the usual builds'. */
const USUAL_SOCKET_FOLDERS = ["/var/run/postgresql", "/run/postgresql", "/tmp"];
const FIELD = String.raw`((?:\\.|[^:\\])*)`;
const ENTRY = new RegExp(`^${Array(5).fill(FIELD).join(":")}`);

interface Login {
  host: string;
  port: number;
  database: string;
  user: string;
}

/** The password that a file such as `.pgpass` has for this login. It throws the reason if there is none. */
export async function passwordInFile(path: string, login: Login): Promise<string> {
  const lacking = "the server wants a password, and none is in the URL or PGPASSWORD";
  const file = await stat(path).catch(ifUnreadable(null));
  if (file && (!file.isFile() || file.mode & 0o077))
    throw new Error(`${lacking}; ${path} is ignored, because it must be a plain file of mode 0600`);
  const password = findPassword(await readFile(path, "utf8").catch(ifUnreadable("")), login);
  if (!password) throw new Error(`${lacking}, or in ${path}`);
  return password;
}

/** The first line that fits decides. */
function findPassword(text: string, { host, port, database, user }: Login): string | undefined {
  const hosts = USUAL_SOCKET_FOLDERS.includes(host) ? [host, "localhost"] : [host];
  const wanted = [hosts, [String(port)], [database], [user]];
  const unescaped = (field = ""): string => field.replace(/\\(.)/g, "$1");
  for (const line of text.split(/\r?\n/).filter((each) => !each.startsWith("#"))) {
    const fields = ENTRY.exec(line)?.slice(1);
    if (fields && wanted.every((names, at) => fields[at] === "*" || names.includes(unescaped(fields[at]))))
      return unescaped(fields[4]);
  }
  return undefined;
}
