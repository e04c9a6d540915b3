import { realpath } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { ifUnreadable, UsageError } from "../core/errors.ts";
import { contains } from "../core/paths.ts";
import { ownedLocations, type SourceSpec } from "../sources/registry.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { defaultHistoryDir } from "./state-folder.ts";

/** Whatever names a repository: a drill, or a report, which knows only where it read its backup from. */
export interface RepositoryOwner {
  source: SourceSpec | { location: string } | null;
}

/**
 * Every place that pgrehearse writes to passes through here first. Repositories are only read, and a copy or a report
 * left in one could also be taken for a backup.
 */
export async function refuseInsideRepository(
  owners: readonly RepositoryOwner[],
  output: string,
  remedy: string,
): Promise<void> {
  const place = await realLocation(output);
  const holder = (await repositoriesOf(owners)).find((each) => contains(each, place));
  if (holder) throw new UsageError(`${output}: lies in the repository ${holder}, which is only ever read; ${remedy}`);
}

/** The places that a drill file itself sends things to. */
export async function refuseOutputsInRepository(drill: DrillSpec & RepositoryOwner): Promise<void> {
  const outputs = {
    "history.dir or XDG_STATE_HOME": drill.history.dir ?? defaultHistoryDir(),
    "metrics.textfileDir": drill.metrics.textfileDir,
    upload: drill.upload,
  };
  for (const [key, output] of Object.entries(outputs))
    if (output) await refuseInsideRepository([drill], output, `point ${key} elsewhere`);
}

export async function repositoriesOf(owners: readonly RepositoryOwner[]): Promise<string[]> {
  const named = await Promise.all(
    owners.map(({ source }) => {
      if (source && "location" in source) return source.location.startsWith("/") ? [source.location] : [];
      return source ? ownedLocations(source) : [];
    }),
  );
  return Promise.all([...new Set(named.flat())].map(realLocation));
}

/** With links resolved as far as the path can be followed: its last parts need not exist yet. A URL stays as it is. */
export async function realLocation(location: string): Promise<string> {
  if (/^\w+:\/\//.test(location)) return location;
  const absolute = resolve(location);
  const real = await realpath(absolute).catch(ifUnreadable(null));
  return real ?? join(await realLocation(dirname(absolute)), basename(absolute));
}
