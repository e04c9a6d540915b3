import type { Micros } from "../../core/time.ts";
import type { DamagedBackup } from "../catalogue.ts";
import type { DumpSighting } from "./sighting.ts";
import type { DumpContents, ScriptSurvey } from "./survey.ts";

/** One output of pg_dump or pg_dumpall, as far as its beginning tells. */
export interface Dump {
  /** Its path in the repository. */
  label: string;
  format: "custom" | "directory" | "tar" | "plain" | "pg_dumpall";
  /** Null unless it says. */
  database: string | null;
  /** The later of the server's and pg_dump's own: no older server can be trusted to load it. */
  postgresMajor: number | null;
  takenAt: Micros;
  /** What gave that time. Only its own tells when it began. */
  datedBy: "itself" | "its name" | "its file" | "a copy";
  storedBytes: number;
  /** For a script of rows alone: the label of the one that defines their tables. */
  schemaLabel?: string;
}

export interface DumpListing {
  /** Newest first. */
  dumps: Dump[];
  damaged: DamagedBackup[];
  /** Left out, because their job never writes both tables and rows. */
  incomplete: (Dump & DumpContents)[];
  /** Left out, because they are still being written. */
  growing: (Dump | DamagedBackup)[];
  /** For later runs to know these dumps by. */
  sightings?: DumpSighting[];
}

/** A dump in scratch space. A tar has become a directory, and a script is as compressed as it was. */
export interface FetchedDump {
  path: string;
  postgresMajor: number | null;
  /** Only of a script. */
  survey?: ScriptSurvey;
  /** Whether pg_dump ran with --enable-row-security. The custom and directory formats do not tell. */
  usedRowSecurity?: boolean;
  declared?: DeclaredRowSecurity;
}

/** What a drill's `source` says about its dumps. */
export interface DeclaredRowSecurity {
  allowRowSecurity?: boolean;
  bypassesRowSecurity?: { tables?: string[]; emptyTables?: string[] };
}

/** The part of a source that a logical recovery needs. */
export interface DumpStore {
  listDumps(signal: AbortSignal): Promise<DumpListing>;
  /** Copies it to a path that does not exist yet. Throws `backup-damaged` if it is not whole. */
  fetchDump(dump: Dump, path: string, onProgress: (bytes: number) => void, signal: AbortSignal): Promise<FetchedDump>;
  /** Whether it has been written to since it was listed, so that what looks like damage may be none. */
  hasChanged(dump: Dump, signal: AbortSignal): Promise<boolean>;
}
