import { freemem } from "node:os";
import { libraryNames, sortLibraries } from "../../postgres/libraries.ts";
import { capture } from "../../sandbox/capture.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { extensionPaths } from "./extension-paths.ts";
import { carriedSettings, ownSettings, type RestoreSizes, type ServerProfile, tunedSettings } from "./settings.ts";

/** Settles how the copy will be configured. Without `sizes`, it replays on the backup's own settings. `needed` are libraries to preload in place of those. */
export async function profileFor(
  sandbox: Sandbox,
  dataDir: string,
  major: number,
  settings: ReadonlyMap<string, string>,
  sizes: Omit<RestoreSizes, "cores"> | null,
  needed?: readonly string[],
): Promise<ServerProfile> {
  const configured = libraryNames(settings.get("shared_preload_libraries"));
  const searchPaths = await extensionPaths(sandbox, major, settings);
  const [libraries, carried] = await Promise.all([
    sortLibraries(sandbox, searchPaths.dynamic_library_path, needed ?? configured, needed !== undefined),
    usableSettings(sandbox, dataDir, settings),
  ]);
  const { cores, memoryBytes } = sandbox;
  const available = sizes && {
    ...sizes,
    cores,
    memoryBytes: Math.min(sizes.memoryBytes, memoryBytes ?? sizes.memoryBytes),
  };
  const tuning = available ? tunedSettings(major, available, settings) : ownSettings(settings);
  return { major, cores, tuning, carried, libraries, searchPaths, overTcp: sandbox.description.transfer === "copy" };
}

export function usableMemory({ sandbox }: DrillSpec): number {
  return withinRunnersLimit(sandbox.memory ?? freemem());
}

export function runnerMemory(): number {
  return withinRunnersLimit(freemem());
}

function withinRunnersLimit(bytes: number): number {
  return Math.min(bytes, process.constrainedMemory() || Number.POSITIVE_INFINITY);
}

/** A time zone that the sandbox does not know would keep the server from starting. */
async function usableSettings(
  sandbox: Sandbox,
  dataDir: string,
  settings: ReadonlyMap<string, string>,
): Promise<ServerProfile["carried"]> {
  const { timezone = "GMT", ...rest } = carriedSettings(settings);
  if (/^(etc\/)?(utc|gmt)$/i.test(String(timezone))) return rest;
  const probe = [
    "postgres",
    "-C",
    "timezone",
    "-D",
    dataDir,
    "-c",
    "config_file=/dev/null",
    "-c",
    `timezone=${timezone}`,
  ];
  return (await capture(sandbox, probe)).exitCode === 0 ? { ...rest, timezone } : rest;
}
