import { realpath } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../core/errors.ts";
import { contains } from "../core/paths.ts";
import { ownedLocations, type SourceSpec } from "../sources/registry.ts";

/** The places on this machine that the drill's source names. */
export async function repositoryPaths({ source }: { source: SourceSpec }): Promise<string[]> {
  return Promise.all((await ownedLocations(source)).map(realLocation));
}

/** Repositories are only read; a copy or a report left in one could also be taken for a backup. */
export async function refuseInsideRepository(
  drill: { source: SourceSpec },
  folder: string,
  remedy: string,
): Promise<void> {
  const path = await realLocation(folder);
  const holder = (await repositoryPaths(drill)).find((each) => contains(each, path));
  if (holder) throw new UsageError(`${folder}: lies in the repository ${holder}, which is only ever read; ${remedy}`);
}

/** With links resolved, also for a path whose last parts do not exist yet. */
export async function realLocation(path: string): Promise<string> {
  const absolute = resolve(path);
  return realpath(absolute).catch(async () => join(await realLocation(dirname(absolute)), basename(absolute)));
}
