import type { Duplex, Readable, Writable } from "node:stream";
import type { Workspace } from "./workspace.ts";

/** Folders as programs inside a sandbox see them. */
export interface SandboxPaths {
  /** The one writable tree, which holds the data directories. */
  work: string;
  /** Where the servers put their sockets. */
  sockets: string;
}

/** The host's side of the folders that a sandbox can write. Whatever lies in them, it may have replaced with a link. */
export interface HostView {
  /** Of `SandboxPaths.work`. */
  work: string;
  /** These have the same path on both sides. */
  outside: string[];
}

export interface SandboxProcess {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Its exit status, once its output has ended. It never rejects: a lost sandbox is a status above 128. */
  exited: Promise<number>;
}

export interface ExecOptions {
  /** Added to the sandbox's own few variables; nothing of the runner's is passed. */
  env?: Record<string, string>;
  /** A path inside. */
  cwd?: string;
}

/** Somewhere to run programs that has no network and none of the host's files, and is not root. */
export interface Jail {
  /** Starts a program found on the sandbox's PATH, which begins with PostgreSQL's programs. */
  exec(argv: readonly string[], options?: ExecOptions): Promise<SandboxProcess>;
  /** Kills everything inside. The same happens when the runner dies. */
  close(): Promise<void>;
  /** For one in which the usual probe cannot run, or would prove nothing. */
  proveIsolation?(): Promise<IsolationProof>;
}

export interface IsolationProof {
  interfaces: string[];
  /** What became of a connection from inside to the runner's listener. */
  hostConnection: string;
  uid: number;
  /** Whatever else the probe tried, and was refused. */
  denied?: string[];
}

export interface CompanionOptions {
  /** Run in this container image; otherwise in the same kind of place as the copy. */
  image?: string;
  /** Host files or folders to show inside, read-only. */
  files: { from: string; to: string }[];
}

export interface JailLayout {
  bwrap: string;
  /** Root starts bubblewrap itself and gives up its rights inside; otherwise no process is root even for a moment. */
  privileged: boolean;
  PATH: string;
  mounts: { from: string; to: string; writable?: boolean }[];
  /** Further empty folders in memory, like /tmp. */
  scratch?: string[];
  /** The process whose private network it joins, in place of one of its own. */
  networkOf?: number;
  /** For root: the process in whose mount namespace `mounts` are found. */
  mountsOf?: number;
}

/** The folder of the copy's socket, as a container engine mounts it. */
export interface SocketFolder {
  Type: "bind" | "volume";
  Source: string;
}

/** Absolute folders from dynamic_library_path and from extension_control_path. */
export interface ExtensionFolders {
  libraries: string[];
  controls: string[];
}

export interface SandboxDescription {
  type: "container" | "namespace" | "landlock";
  image: string | null;
  imageId: string | null;
  postgresVersion: string;
  transfer: "mount" | "copy";
}

/** Where the restored copy lives. Callers assume no host paths: files go in and out by `put` and `take`. */
export interface Sandbox extends Jail {
  readonly description: SandboxDescription;
  readonly paths: SandboxPaths;
  /** Absent if the runner cannot see the sandbox's files, or has no safe way to open them. */
  readonly hostView?: HostView;
  readonly cores: number;
  /** The engine's memory, which is not this machine's when it runs in a virtual one. */
  readonly memoryBytes: number | null;
  /** Moves a file or folder into `paths.work` under this name, owned by the sandbox's user. */
  put(hostPath: string, name: string): Promise<void>;
  /** Moves an entry of `paths.work` out to a path that does not exist yet. */
  take(name: string, hostPath: string): Promise<void>;
  /** A stream to the server inside that has this port number. */
  connect(port: number): Promise<Duplex>;
  /** The command with which a person gets psql on that server. */
  readonly psqlCommand: readonly string[];
  /** A second jail that shares nothing with this one but `paths.sockets`. */
  companion(options: CompanionOptions): Promise<Jail>;
  /** Absent where no container can be given it. */
  readonly socketFolder?: SocketFolder;
  /** Of the namespace sandbox: a jail with this machine's programs, and nothing of the copy. */
  readonly programsLayout?: JailLayout;
  /**
   * Lets programs that start from now on read this machine's extensions in those folders, and returns the folders that
   * hold any. A container has only its image's.
   */
  showExtensions?(folders: ExtensionFolders): Promise<ExtensionFolders>;
  /** What a server needs to run in here. */
  readonly serverSettings?: Record<string, string>;
}

export interface SandboxRequest {
  type: "auto" | SandboxDescription["type"];
  major: number;
  /** A later major version will do, as it does for a dump. */
  takesNewer?: boolean;
  workspace: Workspace;
  image?: string;
  binDir?: string;
  transfer: "auto" | "mount" | "copy";
  /** Folders of the sandbox's user that are writable inside at the same path: a real restore's tablespaces. */
  outside: string[];
}
