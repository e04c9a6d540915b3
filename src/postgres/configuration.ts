import { existsSync } from "node:fs";
import { access, constants, readdir, readFile, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { ifUnreadable, UsageError, unreadableInput } from "../core/errors.ts";
import { contains } from "../core/paths.ts";
import type { ProductionSettings } from "../spec/drill.ts";
import { ACCESS_FILES, findNeededFiles, type NeededFile, placeInBackup } from "./needed-files.ts";

export const MAIN_FILE = "postgresql.conf";
export const AUTO_FILE = "postgresql.auto.conf";
export const INCLUDES = ["include", "include_if_exists", "include_dir"];
const LINE = /^\s*([\w.$]+)\s*=?\s*('(?:[^'\\]|\\.|'')*'|[^\s#']*)/;
/** PostgreSQL's own limit. */
const MAX_INCLUDE_DEPTH = 10;

/** A setting or an include. */
export interface ConfigurationLine {
  name: string;
  value: string;
  /** Relative to the data directory if the backup holds it, and absolute otherwise. */
  file: string;
}

/** What is known of how production was configured. */
export interface Configuration {
  /** By lower-case name; the last line wins, as it does for PostgreSQL. */
  settings: Map<string, string>;
  /** In the order in which PostgreSQL reads them. */
  lines: ConfigurationLine[];
  /** Settings files and folders that could not be read, such as Debian's postgresql.conf. */
  absent: string[];
  /** Other files that a server needs to start, such as pg_hba.conf. */
  needs: NeededFile[];
  /** The postgresql.conf that was read, if it is not the data directory's. */
  suppliedBy?: string;
  /** What the backup's files say by themselves, if it holds a postgresql.conf besides the supplied one. */
  backupsOwn?: Configuration;
  /** Production itself has said what the `absent` files hold. */
  isCompleted?: boolean;
}

/** The postgresql.conf that a drill's `config` names. */
export async function findMainFile(config: string): Promise<string> {
  const refuse = (error: unknown): Promise<never> =>
    Promise.reject(new UsageError(`config: ${unreadableInput(config, error).message}`));
  const main = (await stat(config).catch(refuse)).isDirectory() ? join(config, MAIN_FILE) : config;
  await access(main, constants.R_OK).catch(refuse);
  return main;
}

/** `main` is a file or folder to read in place of the data directory's postgresql.conf. */
export async function readConfiguration(dataDir: string, { main }: { main?: string } = {}): Promise<Configuration> {
  const own = await readFrom(dataDir, undefined);
  if (!main) return own;
  const supplied = await readFrom(dataDir, await findMainFile(main));
  return own.absent.includes(MAIN_FILE) ? supplied : { ...supplied, backupsOwn: own };
}

/** Adds what no backup holds, which is the server's command line, and what this one's absent files would have said. */
export function completeFrom(production: ProductionSettings, configuration: Configuration): Configuration {
  const { settings, absent } = configuration;
  const lacking = absent.length > 0 ? production.inFiles : [];
  return {
    ...configuration,
    settings: new Map([...lacking, ...settings, ...production.onCommandLine]),
    isCompleted: true,
  };
}

/** What a real recovery needs and the backup does not hold, wherever else this run may have found it. */
export function lackedByBackup(configuration: Configuration): string[] {
  const { suppliedBy, absent, needs } = configuration.backupsOwn ?? configuration;
  const files = needs
    .filter(({ inBackup }) => inBackup === undefined)
    .map(({ path, namesake }) => (namesake ? `${path} (unless that is its ${namesake})` : path));
  return [...(suppliedBy ? [MAIN_FILE] : []), ...absent, ...files];
}

/** What neither the backup nor the supplied configuration holds. Certificates and keys belong in neither. */
export function lackedEverywhere({ suppliedBy, absent, needs }: Configuration): string[] {
  const isSupplied = (path: string): boolean =>
    suppliedBy !== undefined && [path, basename(path)].some((each) => existsSync(resolve(dirname(suppliedBy), each)));
  const files = needs.filter(
    ({ setting, path, inBackup }) => setting in ACCESS_FILES && inBackup === undefined && !isSupplied(path),
  );
  return [...absent, ...files.map(({ path }) => path)];
}

async function readFrom(dataDir: string, suppliedBy: string | undefined): Promise<Configuration> {
  const settings = new Map<string, string>();
  const lines: ConfigurationLine[] = [];
  const absent: string[] = [];
  const visited = new Set<string>();

  /** Where to look, in turn. A path that leads out of the backup's own files means production's disk, not this one. */
  function placesOf(written: string, from: string): string[] {
    const path = resolve(dataDir, dirname(from), written);
    const isFromBackup = !isAbsolute(from);
    if (isFromBackup && !isAbsolute(written)) return contains(dataDir, path) ? [path] : [];
    const besideSupplied = suppliedBy && !isAbsolute(written) ? relative(dirname(suppliedBy), path) : written;
    const held = placeInBackup(besideSupplied, settings);
    return [...(isFromBackup ? [] : [path]), ...(held === undefined ? [] : [join(dataDir, held)])];
  }

  /** Returns whether one of the places could be read. */
  async function includeFile(places: string[], depth: number): Promise<boolean> {
    for (const path of places) {
      if (depth > MAX_INCLUDE_DEPTH || visited.has(path)) return true;
      const text = await readFile(path, "utf8").catch(ifUnreadable(null));
      if (text === null) continue;
      visited.add(path);
      const file = path !== suppliedBy && contains(dataDir, path) ? relative(dataDir, path) : path;
      for (const line of parseLines(text, file)) await apply(line, depth);
      return true;
    }
    return false;
  }

  async function includeFolder(places: string[], depth: number): Promise<boolean> {
    for (const path of places) {
      const names = await readdir(path).catch(ifUnreadable(null));
      if (!names) continue;
      for (const name of names.filter((each) => /^[^.].*\.conf$/.test(each)).sort())
        if (!(await includeFile([join(path, name)], depth))) absent.push(name);
      return true;
    }
    return false;
  }

  async function apply(line: ConfigurationLine, depth: number): Promise<void> {
    const { name, value, file } = line;
    lines.push(line);
    if (!INCLUDES.includes(name)) return void settings.set(name, value);
    const places = placesOf(value, file);
    const isRead = await (name === "include_dir" ? includeFolder : includeFile)(places, depth + 1);
    const isKnownNotToExist = name === "include_if_exists" && places.length > 0;
    if (!isRead && !isKnownNotToExist) absent.push(value);
  }

  if (!(await includeFile([suppliedBy ?? join(dataDir, MAIN_FILE)], 0))) absent.push(MAIN_FILE);
  await includeFile([join(dataDir, AUTO_FILE)], 0);
  return { settings, lines, absent, needs: findNeededFiles(dataDir, settings), suppliedBy };
}

function parseLines(text: string, file: string): ConfigurationLine[] {
  return text.split("\n").flatMap((line) => {
    const [, key, written = ""] = LINE.exec(line) ?? [];
    return key ? [{ name: key.toLowerCase(), value: unquote(written), file }] : [];
  });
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
