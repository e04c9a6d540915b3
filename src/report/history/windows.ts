import { formatDuration } from "../../core/units.ts";
import { digestOf, type WindowDigest } from "../../result/window.ts";
import { type Block, list, paragraph } from "../document.ts";
import { describeAccepted, describeLoss } from "../window/describe.ts";
import { explainWindow } from "../window/gaps.ts";
import { windowPicture } from "../window/picture.ts";
import { lossCell, lossList } from "../window/section.ts";
import { formatInstant, joined } from "../words.ts";
import type { PastRun } from "./runs.ts";

/** One copy of a repository's window, as a report or the ledger has it. */
export interface KnownWindow {
  location: string | null;
  window: WindowDigest;
}

export interface MirrorWindow extends KnownWindow {
  /** The start of the run that left it so. */
  asOf: string;
}

/** What a pass proved. */
export interface Coverage {
  targets: string[];
  /** Null if it proved nothing but its targets. */
  windowMs: number | null;
}

export function coverageOf(targets: readonly PastRun[]): Coverage {
  return { targets: targets.map(({ target }) => target), windowMs: targets[0]?.window?.objective.limitMs ?? null };
}

export function describeCoverage({ targets, windowMs }: Coverage): string {
  return windowMs === null ? `only ${joined(targets)}` : `the last ${formatDuration(windowMs)}`;
}

/**
 * The newest that is known of each of `mirrors`, or of the one repository. `reports` are newest first. The ledger may
 * know more than they, but outlives a window that has been taken out of the drill file.
 */
export function currentWindows(
  reports: readonly PastRun[],
  ledger: readonly KnownWindow[],
  mirrors: readonly string[],
): MirrorWindow[] {
  const [last] = reports;
  const reported = reports.flatMap(({ location, turn, window }) =>
    window ? { location: location ?? turn?.mirror ?? null, window } : [],
  );
  const newestFirst = [...ledger, ...reported]
    .map((known): MirrorWindow => ({ ...known, asOf: known.window.spans.at(-1)?.to ?? "" }))
    .filter(({ asOf }) => !last || last.window || Date.parse(asOf) > Date.parse(last.startedAt))
    .sort((a, b) => Date.parse(b.asOf) - Date.parse(a.asOf));
  const current =
    mirrors.length > 1
      ? mirrors.flatMap((mirror) => newestFirst.find(({ location }) => location === mirror) ?? [])
      : newestFirst.slice(0, 1);
  return current.map((each) => ({ ...each, window: digestOf(each.window) }));
}

/** A line for each window and each loss. A sound window of the only repository needs none: its coverage says it all. */
export function notesOnWindows(windows: readonly MirrorWindow[], mirrors: readonly string[]): string[] {
  const notes = windows.flatMap((each) => {
    const { window } = each;
    const isPlain = window.objective.status === "met" && window.losses.length === 0;
    if (isPlain && mirrors.length < 2) return [];
    const losses = window.losses.map((loss) =>
      joined([`loss ${loss.name}:`, describeLoss(window, loss), loss.accepted && `Accepted: ${loss.accepted}`], " "),
    );
    return [headingOf(each, mirrors), ...losses];
  });
  return [...notes, ...withoutWindow(windows, mirrors)];
}

/** The picture and the losses of each. */
export function windowBlocks(windows: readonly MirrorWindow[], mirrors: readonly string[]): Block[] {
  const drawn = windows.flatMap((each) => {
    const { window } = each;
    const isPlain = window.objective.status === "met" && describeAccepted(window) === null;
    const heading = paragraph(headingOf(each, mirrors), isPlain ? undefined : "warn");
    return [heading, ...windowPicture(window.spans), ...lossList(window)];
  });
  return [...drawn, ...withoutWindow(windows, mirrors).map((text) => paragraph(text, "warn"))];
}

/** A run passes with an accepted loss, so an auditor would not find that among the failures. */
export function pastLossBlocks(runs: readonly PastRun[], current: readonly MirrorWindow[]): Block[] {
  const shown = new Set(current.flatMap(({ window }) => window.losses.map(({ name }) => name)));
  const past = new Map(
    runs.flatMap(({ window, startedAt }) =>
      (window?.losses ?? [])
        .filter(({ name }) => !shown.has(name))
        .map((loss) => [loss.name, lossCell(loss, `Last reported on ${formatInstant(startedAt)}.`)] as const),
    ),
  );
  return past.size > 0 ? [paragraph("Earlier losses:"), ...list([...past.values()].reverse())] : [];
}

function headingOf({ location, asOf, window }: MirrorWindow, mirrors: readonly string[]): string {
  const which = mirrors.length > 1 ? `Mirror ${location}, as` : "As";
  const open = window.losses.some(({ accepted }) => accepted === null) && window.objective.status === "met";
  const { summary } = explainWindow(window, { butLosses: true });
  return joined([`${which} of ${formatInstant(asOf)}: ${summary}`, open && "It holds damage all the same."], " ");
}

function withoutWindow(windows: readonly MirrorWindow[], mirrors: readonly string[]): string[] {
  if (windows.length === 0 || mirrors.length < 2) return [];
  return mirrors
    .filter((mirror) => !windows.some(({ location }) => location === mirror))
    .map((mirror) => `Mirror ${mirror}: no window has been proved.`);
}
