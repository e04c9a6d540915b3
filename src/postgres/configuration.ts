import { readdir, readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { ifAbsent } from "../core/errors.ts";
import { contains } from "../core/paths.ts";

const MAIN_FILE = "postgresql.conf";
const LINE = /^\s*([\w.$]+)\s*=?\s*('(?:[^'\\]|\\.|'')*'|[^\s#']*)/;
/** PostgreSQL's own limit. */
const MAX_INCLUDE_DEPTH = 10;

/** What a backup says about how production was configured. */
export interface Configuration {
  /** By lower-case name; the last line wins, as it does for PostgreSQL. */
  settings: Map<string, string>;
  /** Files and folders that it refers to but does not contain, such as Debian's postgresql.conf. */
  absent: string[];
}

/** Reads only inside the data directory: a path that leads out means production's disk, not this machine's. */
export async function readConfiguration(
  dataDir: string,
  files: readonly string[] = [MAIN_FILE, "postgresql.auto.conf"],
): Promise<Configuration> {
  const configuration: Configuration = { settings: new Map(), absent: [] };
  const visited = new Set<string>();

  async function include(path: string, shownAs: string | null, depth: number): Promise<void> {
    if (depth > MAX_INCLUDE_DEPTH || visited.has(path)) return;
    visited.add(path);
    const text = contains(dataDir, path) ? await readFile(path, "utf8").catch(ifAbsent(null)) : null;
    if (text === null && shownAs) configuration.absent.push(shownAs);
    for (const line of text?.split("\n") ?? []) {
      const [, key, written = ""] = LINE.exec(line) ?? [];
      if (!key) continue;
      const [name, value] = [key.toLowerCase(), unquote(written)];
      const target = resolve(dirname(path), value);
      if (name === "include_dir") await includeFolder(target, value, depth + 1);
      else if (name.startsWith("include"))
        await include(target, name === "include" || !contains(dataDir, target) ? value : null, depth + 1);
      else configuration.settings.set(name, value);
    }
  }

  async function includeFolder(path: string, shownAs: string, depth: number): Promise<void> {
    const names = contains(dataDir, path) ? await readdir(path).catch(ifAbsent(null)) : null;
    if (!names) configuration.absent.push(shownAs);
    for (const name of names?.filter((each) => /^[^.].*\.conf$/.test(each)).sort() ?? [])
      await include(join(path, name), name, depth);
  }

  for (const file of files) await include(join(dataDir, file), file === MAIN_FILE ? file : null, 0);
  return configuration;
}

function unquote(written: string): string {
  return written.startsWith("'") ? written.slice(1, -1).replace(/\\(.)|'(')/g, "$1$2") : written;
}

export type Settings = Record<string, string | number | boolean>;

export function formatSettings(settings: Settings): string {
  const quote = (value: string): string => value.replace(/[\\']/g, "$&$&").replace(/\n/g, "\\n");
  return Object.entries(settings)
    .map(([name, value]) => `${name} = '${quote(String(value))}'\n`)
    .join("");
}
