import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { DrillError, UsageError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { discover, isTarName } from "../../sources/basebackup/discover.ts";
import { openStorage } from "../../storage/open.ts";
import { type Storage, within } from "../../storage/storage.ts";
import { explore, type Holding } from "./explore.ts";
import { configFor, stanzasIn } from "./pgbackrest.ts";

/** A drill file's `source`, with absolute locations. A pgBackRest repository comes with a configuration to write. */
export type Recognised =
  | { type: "basebackup"; backups: string; wal?: string }
  | { type: "barman"; path: string }
  | { type: "pgbackrest"; config: string; stanza: string }
  | { type: "pgbackrest"; configText: string; stanza: string };

export interface InitHints {
  wal?: string;
  stanza?: string;
}

const WAL_FOLDER = /wal|xlog|archive/i;

/** Tells what kind of repository is at an absolute path or s3:// URL. Where there is a choice, the user must make it. */
export async function recognise(location: string, hints: InitHints, signal: AbortSignal): Promise<Recognised> {
  if (isTarName(location)) return withWal(location, [], hints, signal);
  if (!isBucket(location)) {
    const stats = await stat(location).catch(() =>
      Promise.reject(new UsageError(`${location} does not exist or cannot be read.`)),
    );
    if (stats.isFile())
      return { type: "pgbackrest", config: location, stanza: pickStanza(await stanzasIn(location), hints, location) };
  }
  const finds = await reading(location, (storage) => explore(storage, signal));
  const holding = (kind: Holding): string[] =>
    finds.filter(({ holds }) => holds === kind).map(({ path }) => within(location, path));
  const [stanzas, servers, backups] = [holding("pgbackrest"), holding("barman"), holding("basebackup")];
  const repositories = [...new Set(stanzas.map((folder) => dirname(dirname(folder))))];
  const places = [...repositories, ...servers, ...(backups.length > 0 ? [commonFolder(backups)] : [])];
  if (places.length > 1)
    throw new UsageError(`${location} holds several repositories; name one:\n  ${places.join("\n  ")}`);

  const [place] = places;
  if (place && servers.length > 0) return { type: "barman", path: place };
  if (place && stanzas.length > 0) {
    const stanza = pickStanza(
      stanzas.map((folder) => basename(folder)),
      hints,
      location,
    );
    return {
      type: "pgbackrest",
      stanza,
      configText: await reading(place, (storage) => configFor(storage, stanza, signal)),
    };
  }
  // Naming the folder above a lone backup lets the drill find the next one too.
  if (place)
    return withWal(
      backups.includes(place) && place !== location ? dirname(place) : place,
      holding("wal"),
      hints,
      signal,
    );
  if (holding("wal-g").length > 0) {
    throw new UsageError(
      `${location} is WAL-G's; write a drill file with a source of type command (docs/command-source.md).`,
    );
  }
  const tars = await reading(location, (storage) => discover(storage, undefined, signal));
  if (tars.some(({ format }) => format === "single")) return withWal(location, holding("wal"), hints, signal);
  const hint =
    "Name a pg_basebackup or a folder of them, a Barman server's folder, or pgBackRest's repository or configuration.";
  throw new DrillError("no-backup", `No backup was found in ${location}.`, hint);
}

async function withWal(backups: string, inside: string[], hints: InitHints, signal: AbortSignal): Promise<Recognised> {
  const found = hints.wal ? [hints.wal] : inside.length > 0 ? inside : await walBeside(backups, signal);
  if (found.length > 1)
    throw new UsageError(`There are several WAL archives; name one with --wal:\n  ${found.join("\n  ")}`);
  return { type: "basebackup", backups, ...(found[0] && { wal: found[0] }) };
}

/** An archive usually lies next to the backups' folder, under a name that says so. */
async function walBeside(backups: string, signal: AbortSignal): Promise<string[]> {
  const found: string[] = [];
  let parent = dirname(backups);
  for (let up = 0; up < 2 && found.length === 0 && !/^(s3:\/?|\/)$/.test(parent); up++, parent = dirname(parent)) {
    const entries = await reading(parent, (storage) => storage.list("", signal)).catch(() => []);
    for (const { path } of entries?.filter(({ kind, path }) => kind !== "file" && WAL_FOLDER.test(path)) ?? []) {
      const folder = within(parent, path);
      const finds = await reading(folder, (storage) => explore(storage, signal)).catch(() => []);
      found.push(...finds.filter(({ holds }) => holds === "wal").map((find) => within(folder, find.path)));
    }
  }
  return found;
}

function pickStanza(stanzas: string[], { stanza }: InitHints, location: string): string {
  const chosen = stanza ?? (stanzas.length === 1 ? stanzas[0] : undefined);
  if (chosen && (stanzas.length === 0 || stanzas.includes(chosen))) return chosen;
  const known = stanzas.length > 0 ? `has the stanzas ${stanzas.join(", ")}` : "names no pgBackRest stanza";
  throw new UsageError(`${location} ${known}; choose one with --stanza.`);
}

function commonFolder(paths: string[]): string {
  let folder = paths[0] ?? "";
  while (!paths.every((path) => `${path}/`.startsWith(`${folder}/`)) && folder !== "/") folder = dirname(folder);
  return folder;
}

function reading<T>(location: string, work: (storage: Storage) => Promise<T>): Promise<T> {
  return withScope(async (scope) => {
    const storage = await openStorage(location);
    scope.defer(() => storage.close());
    return work(storage);
  });
}

function isBucket(location: string): boolean {
  return location.startsWith("s3://");
}
