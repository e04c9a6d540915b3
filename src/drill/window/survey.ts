import type { Micros } from "../../core/time.ts";
import type { WindowSpan } from "../../result/window.ts";
import type { TargetResult } from "../target-result.ts";

export interface Span extends Pick<WindowSpan, "state" | "backup" | "why" | "loss"> {
  from: Micros;
  to: Micros;
  provedAt?: Micros;
}

/** Damage that bears on the window, or without a `code` a time for which nobody took a backup. */
export interface Loss {
  name: string;
  code: string | null;
  message: string;
  foundAt: Micros;
  /** Of a backup that cannot be used: the times that it would have served. */
  turn?: { from: Micros; to: Micros };
}

/** A piece of work that leaves what it finds in the ledger. It throws only what is no fault of the repository's. */
export interface Task {
  /** Stays the same from one survey, and one run, to the next. */
  key: string;
  run(): Promise<void>;
}

/** Something that a proof rests on, and how to read it again. */
export interface Reading extends Task {
  /** For people. */
  name: string;
}

/** The window as the ledger and the listing show it now, and what is left to do. */
export interface Survey {
  /** Where two overlap, the later one holds. They may reach outside the window. */
  spans: Span[];
  losses: Loss[];
  /** The labels of those that it needs, oldest first. */
  backups: string[];
  /** Newest first. The objective is missed while there are any. */
  proofs: Task[];
  /** Each sees whether a loss, whose name is its key, has been mended, or whether it hides another. */
  rechecks: Task[];
  /** A seventh of each list is read in each run. */
  readings: Reading[][];
  /** The ledger's entries that are still of use. */
  keys: Set<string>;
}

/** Proves the window of one kind of repository. */
export interface WindowProver {
  /** Takes from one of the run's own targets what it proved, or what damage it met. */
  learnFrom(result: TargetResult): Promise<void>;
  survey(): Promise<Survey>;
}

/** Lays each span over those before it. The result is in order, and has no overlap. */
export function flatten(spans: readonly Span[]): Span[] {
  let flat: Span[] = [];
  for (const span of spans.filter(({ from, to }) => from <= to)) {
    const before = flat.filter(({ from }) => from < span.from).map((each) => clip(each, 0, span.from));
    const after = flat.filter(({ to }) => to > span.to).map((each) => clip(each, span.to, Number.POSITIVE_INFINITY));
    flat = [...before, span, ...after];
  }
  return flat;
}

export function clip(span: Span, from: Micros, to: Micros): Span {
  return { ...span, from: Math.max(span.from, from), to: Math.min(span.to, to) };
}
