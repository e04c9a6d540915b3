import type * as z from "zod";
import type { Storage } from "../storage/storage.ts";
import type { DumpRepository, Source, SourceContext } from "./source.ts";

/** All that the rest of the product knows of a backup tool. Every command loads it, so it imports the rest lazily. */
export interface SourceDescriptor<Schema extends z.ZodType = z.ZodType> {
  /** The drill file's `source`, with a literal `type`. */
  schema: Schema;
  /** It holds dumps, from which no data directory or transaction can be had. */
  isLogical?: true;
  hasWalArchive(spec: z.output<Schema>): boolean;
  /** The absolute paths and bucket URLs that hold the repository, with all its mirrors. */
  ownedLocations(spec: z.output<Schema>): Promise<string[]>;
  /** Each copy of the repository, if the tool can have several. None if they cannot be told, which `open` will report. */
  mirrors?(spec: z.output<Schema>): Promise<SourceMirror<z.output<Schema>>[]>;
  /** It reads no backup or WAL yet. */
  open(spec: z.output<Schema>, context: SourceContext): Promise<Source | DumpRepository>;
  /** Debian's packages of the programs that it drives. */
  packages?: string[];
  recogniser?(): Promise<RepositoryRecogniser>;
  /** What to change in the tool's own set-up once production has moved to `dataDir`. */
  cutoverAdvice?(spec: z.output<Schema>, dataDir: string): string;
  cutoverCommands?(spec: z.output<Schema>, dataDir: string): Promise<CutoverCommands>;
}

/** What this host can run of a tool's cut-over advice. */
export interface CutoverCommands {
  /** Where the tool takes the data directory to be. */
  oldDataDir?: string;
  /** Commands that change one of its configuration files. */
  edits: { file: string; argv: string[] }[];
  /** For the data directory's owner to run. It succeeds only once a new segment is in the repository. */
  check?: string[];
}

export interface SourceMirror<Spec> {
  /** What `--mirror` takes. */
  number: number;
  location: string;
  /** The drill file names this one for its drills. */
  isNamed: boolean;
  /** The drill file lists it, not the tool's own configuration. */
  isInDrillFile?: true;
  /** The source, set to read this copy. */
  source: Spec;
}

/** Lets the compiler work out the spec's type from the schema. */
export function defineSource<Schema extends z.ZodType>(descriptor: SourceDescriptor<Schema>): SourceDescriptor<Schema> {
  return descriptor;
}

/**
 * A drill file's `source`, with absolute locations. Any `configText` describes the repository `configFor`, and is to be
 * written to a file named as `config`. Any `database` is the drill's own key.
 */
export type RecognisedSource = Record<string, string>;

/** How `init` knows a tool's repository. */
export interface RepositoryRecogniser {
  /** Asked first, in case the location is a file that this tool takes. */
  fromFile?(search: RepositorySearch): Promise<RecognisedSource | null>;
  /** Whether a folder, which holds `names`, is this tool's. Nothing below it is then looked at. */
  claims(storage: Storage, folder: string, names: string[], signal: AbortSignal): Promise<boolean>;
  /** The repositories that the claimed folders belong to. */
  repositoriesOf(folders: string[]): string[];
  /** Asked if exactly one repository was found. */
  fromRepository(repository: string, folders: string[], search: RepositorySearch): Promise<RecognisedSource>;
  /** The tool's own name for the cluster, if it has one. */
  nameOf?(source: RecognisedSource): string | undefined;
  /** Asked last, if no folder was claimed. */
  fromLooseFiles?(search: RepositorySearch): Promise<RecognisedSource | null>;
}

export interface RepositorySearch {
  /** What the user named: an absolute path or a bucket's URL. */
  location: string;
  stanza?: string;
  /** The WAL archive that goes with backups kept there, if there is one. */
  findWal(backups: string): Promise<string | undefined>;
  signal: AbortSignal;
}
