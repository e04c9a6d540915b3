import type { Failure } from "../../result/report.ts";
import type { RecoveryWindow } from "../../result/window.ts";
import type { Drill } from "../file/schema.ts";
import { RunLifecycle } from "../lifecycle.ts";
import type { RunObserver } from "../options.ts";
import { PhaseTimer } from "../phase-timer.ts";
import type { ListedSource } from "../stages/open.ts";
import { boundsOf, untestedWindow } from "./standing.ts";
import { WindowRun } from "./window-run.ts";

export interface WindowPreview {
  window: RecoveryWindow;
  /** How many proofs the next run would have to make. Each restores one backup, or two to compare them. */
  proofsLeft: number;
  /** Why it could not be laid out. */
  trouble: Failure | null;
}

/**
 * Holds the ledger against a listing, as a run would before it restores anything, so a proof counts only while its
 * objects are there unchanged. The ledger is not written.
 */
export function previewWindow(
  drill: Drill,
  { source, recovery, workspace }: ListedSource,
  { limitMs, signal, tell = () => {} }: { limitMs: number; signal: AbortSignal; tell?(text: string): void },
): Promise<WindowPreview> {
  const observer: RunObserver = {
    started: (run) => run.listen((event) => event.type === "note" && event.level === "warn" && tell(event.text)),
    published: () => {},
    tell,
    warn: tell,
  };
  // Its log goes into scratch space, so that looking leaves nothing beside the history.
  const options = { signal, observer, out: workspace.folder("window") };
  return RunLifecycle.around({ ...drill, warnings: [] }, options, async (lifecycle) => {
    const bounds = boundsOf(limitMs, lifecycle.run.startedAt);
    const repository = { lifecycle, drill, source, recovery, workspace, phases: new PhaseTimer(lifecycle.run) };
    let work: WindowRun | undefined;
    try {
      work = await WindowRun.open(repository, bounds);
      return { ...(await work.preview()), trouble: null };
    } catch (error) {
      const known = work && { ...work.done(), earlier: work.book.ledger };
      return { ...untestedWindow(bounds, drill, lifecycle.failureOf(error), known), proofsLeft: 0 };
    }
  });
}
