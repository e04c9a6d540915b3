import * as z from "zod";
import { UsageError } from "../core/errors.ts";
import { barman } from "./barman/descriptor.ts";
import { basebackup } from "./basebackup/descriptor.ts";
import { command } from "./command/descriptor.ts";
import type {
  CutoverCommands,
  RecognisedSource,
  RepositoryRecogniser,
  SourceDescriptor,
  SourceMirror,
} from "./descriptor.ts";
import { dump } from "./dump/descriptor.ts";
import { pgbackrest } from "./pgbackrest/descriptor.ts";
import type { DumpRepository, Source, SourceContext } from "./source.ts";
import { walg } from "./walg/descriptor.ts";

/** Every backup tool. `init` asks them in this order. */
const SOURCES = [dump, basebackup, pgbackrest, barman, walg, command];

type SourceSchema = (typeof SOURCES)[number]["schema"];

export const sourceSchema = z.discriminatedUnion(
  "type",
  SOURCES.map(({ schema }) => schema) as [SourceSchema, ...SourceSchema[]],
);
export type SourceSpec = z.output<typeof sourceSchema>;

/** Loads only the tool that the drill names. It reads no backup or WAL yet. */
export function openSource(spec: SourceSpec, context: SourceContext): Promise<Source | DumpRepository> {
  return descriptorOf(spec).open(spec, context);
}

/** The absolute paths and bucket URLs that hold the repository. Nothing may be written in or below them. */
export function ownedLocations(spec: SourceSpec): Promise<string[]> {
  return descriptorOf(spec).ownedLocations(spec);
}

export type Mirror = SourceMirror<SourceSpec>;

/** Each copy of the repository. A tool that knows of no mirrors has one. */
export async function mirrorsOf(spec: SourceSpec): Promise<Mirror[]> {
  const mirrors = (await descriptorOf(spec).mirrors?.(spec)) as Mirror[] | undefined;
  return mirrors ?? [{ number: 1, location: spec.type, isNamed: false, source: spec }];
}

export function holdsDumps(spec: SourceSpec): boolean {
  return descriptorOf(spec).isLogical === true;
}

/** For the commands that need a data directory or WAL. */
export function requirePhysical(spec: SourceSpec, command: string): void {
  if (!holdsDumps(spec)) return;
  throw new UsageError(
    `${command} needs a physical backup, and this drill's source is a dump. To get at a dump's data, use pgrehearse run --keep, or pg_restore.`,
  );
}

/** Without one, recovery ends where the backup does. */
export function hasWalArchive(spec: SourceSpec): boolean {
  return descriptorOf(spec).hasWalArchive(spec);
}

/** What its tool calls the cluster of a repository that `init` has recognised. */
export async function clusterNameOf(source: RecognisedSource): Promise<string | undefined> {
  return (await descriptorOf(source)?.recogniser?.())?.nameOf?.(source);
}

/** None for a type that is not known, as in a file that is still to be checked. */
export function packagesFor(source: { type?: unknown }): string[] {
  return descriptorOf(source)?.packages ?? [];
}

/** None for a tool that keeps no record of where production is. */
export function cutoverAdviceFor(spec: SourceSpec, dataDir: string): string | undefined {
  return descriptorOf(spec).cutoverAdvice?.(spec, dataDir);
}

export async function cutoverCommandsFor(spec: SourceSpec, dataDir: string): Promise<CutoverCommands | undefined> {
  return descriptorOf(spec).cutoverCommands?.(spec, dataDir);
}

export function loadRecognisers(): Promise<RepositoryRecogniser[]> {
  return Promise.all(SOURCES.flatMap((source) => source.recogniser?.() ?? []));
}

function descriptorOf({ type }: { type?: unknown }): SourceDescriptor {
  return SOURCES.find(({ schema }) => schema.shape.type.value === type) as SourceDescriptor;
}
