import { keepThrown, UsageError } from "../../core/errors.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { ListedSource } from "../../drill/stages/open.ts";
import type { RecoveryWindow } from "../../result/window.ts";

/** Whoever lists backups may be in the middle of an incident, and needs the listing more than the window. */
const PATIENCE_MS = 30_000;

/** It has no verdict, since what was archived after the last run is always unproved. */
export interface ListedWindow extends Pick<RecoveryWindow, "spans" | "losses" | "readSince"> {
  limitMs: number;
}

/** What the ledger has proved of the objects that are there now. Undefined if the drill has no window. */
export async function listWindow(
  drill: Drill,
  listed: ListedSource,
  { signal, tell }: { signal: AbortSignal; tell(text: string): void },
): Promise<ListedWindow | undefined> {
  const limitMs = drill.objectives.window;
  if (limitMs === undefined) return undefined;
  const { previewWindow } = await import("../../drill/window/preview.ts");
  const patience = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  const preview = await previewWindow(drill, listed, { limitMs, signal: patience, tell }).catch(keepThrown(UsageError));
  signal.throwIfAborted();
  if (preview instanceof UsageError) return void tell(`warning: the recovery window is left out: ${preview.message}`);
  const { spans, losses, readSince } = preview.window;
  return { limitMs, spans, losses, readSince };
}
