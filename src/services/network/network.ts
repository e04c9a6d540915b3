import type { Readable } from "node:stream";
import type { Scope } from "../../core/scope.ts";
import type { ServiceFacts } from "../../result/services.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Workspace } from "../../sandbox/workspace.ts";
import type { CommandLine } from "../../spec/program.ts";
import type { Gateway } from "./gateway.ts";
import type { Peer } from "./gateway-program.ts";

/** The Node.js that runs pgrehearse is one of this machine's programs, wherever it is installed. It is last on the PATH. */
export const OWN_PROGRAMS = "/pgrehearse/bin";
export const OWN_NODE = { from: process.execPath, to: `${OWN_PROGRAMS}/node` };

/** Writable and empty, as programs expect them to be, besides /tmp. */
export const SCRATCH_FOLDERS = ["/run", "/var/tmp"];

export interface NetworkRequest {
  /** Ends the network and all that runs on it. */
  scope: Scope;
  sandbox: Sandbox;
  workspace: Workspace;
  hostnames: string[];
  signal: AbortSignal;
}

/** Loopback and nothing else, shared by the services and the commands that probe them. */
export interface PrivateNetwork {
  gateway: Gateway;
  /** Makes a service's sandbox and proves it isolated. Nothing of the service runs yet. */
  prepare(plan: ServicePlan): Promise<ServiceSandbox>;
  companion: Sandbox["companion"];
}

export interface ShownPath {
  /** On this machine, with links resolved. */
  from: string;
  to: string;
}

export interface ServicePlan {
  image?: string;
  run?: CommandLine;
  readyCommand?: string[];
  env: Record<string, string>;
  cwd?: string;
  /** It may change what it sees of these, and the originals stay as they are. Parents come first. */
  shown: ShownPath[];
}

export interface ServiceSandbox extends Pick<ServiceFacts, "isolation" | "imageId"> {
  start(): Promise<ServiceProcess>;
  owns(peer: Peer): boolean;
}

export interface ServiceProcess {
  output: Readable;
  /** It never rejects: a lost sandbox is a status above 128. */
  exited: Promise<number>;
  /** How its `readyCommand` last ended, beside it and with its variables; null if it has not yet. */
  readyStatus(): Promise<number | null>;
}
