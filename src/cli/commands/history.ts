import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Command } from "commander";
import writeFileAtomic from "write-file-atomic";
import { messageOf, UsageError } from "../../core/errors.ts";
import { withScope } from "../../core/scope.ts";
import { count } from "../../core/units.ts";
import { statesOfDrills } from "../../drill/drill-state.ts";
import { loadHistory } from "../../evidence/history/load.ts";
import { fillOutFolder } from "../../evidence/out-folder.ts";
import { stateDir } from "../../evidence/state-folder.ts";
import { type Block, paragraph } from "../../report/document.ts";
import { renderDashboard } from "../../report/history/dashboard.tsx";
import { concernsOf, factBlocks, trendBlocks, troubleBlocks } from "../../report/history/describe.ts";
import { fleetBlocks, fleetSummary } from "../../report/history/fleet.ts";
import type { PastRun } from "../../report/history/runs.ts";
import type { Standing } from "../../report/history/standing.ts";
import { analyse, type DrillHistory, standingsOf } from "../../report/history/trend.ts";
import { blocksToTerminal, screenOf } from "../../report/terminal.ts";
import { formatInstant, listOf } from "../../report/words.ts";
import { FILES, jsonText } from "../../result/files.ts";
import { exampleBucketUrl } from "../../storage/location.ts";
import { openStorages } from "../../storage/open.ts";
import { historyPlaces, type LoadedHistory, ownersOf } from "../../tasks/history/places.ts";
import { tell } from "../terminal/live-lines.ts";
import type { ExportFlags } from "./history-export.ts";

interface HistoryFlags extends ExportFlags {
  drill?: string;
}

/** Beyond this many drills, the terminal gets only the overview. */
const MAX_IN_DETAIL = 5;
const MAX_TROUBLES = 5;

export function define(command: Command, signal: AbortSignal): void {
  command
    .argument(
      "[place...]",
      "where to look: drill files, folders of drill files or of reports, or bucket URLs (default: this user's history)",
    )
    .option("--drill <name>", "only this drill")
    .option("--json", "print the result as JSON")
    .option("--out <dir>", "a new or empty folder for the dashboard or the bundle")
    .option("--from <date>", "export the evidence from this day or time on, as one bundle")
    .option("--to <date>", "export the evidence up to and including this day or time")
    .option("--signing-key <file>", "sign the bundle with this Ed25519 private key")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse history
  pgrehearse history ${exampleBucketUrl("evidence/drills")} --from 2027-01-01 --to 2027-03-31 --out q1`,
    )
    .action((places: string[], flags: HistoryFlags) => showHistory(places, flags, signal));
}

function showHistory(given: string[], flags: HistoryFlags, signal: AbortSignal): Promise<void> {
  return withScope(async (scope) => {
    const load = async (): Promise<LoadedHistory> => {
      const { places, drills } = await historyPlaces(given);
      const storages = await openStorages(scope, places);
      const loaded = { ...(await loadHistory(storages, signal)), drills };
      for (const sentence of loaded.unreadable) tell(`warning: left out: ${sentence}`);
      return flags.drill === undefined ? loaded : onlyDrill(loaded, flags.drill);
    };
    if (flags.from !== undefined || flags.to !== undefined) {
      return (await import("./history-export.ts")).exportBundle(load, flags, signal);
    }
    if (flags.signingKey !== undefined)
      throw new UsageError("--signing-key signs a bundle, so it needs --from or --to");
    await showTrends(await load(), flags, signal);
  });
}

function onlyDrill(loaded: LoadedHistory, name: string): LoadedHistory {
  const runs = loaded.runs.filter(({ run }) => run.drill === name);
  const drills = loaded.drills.filter((drill) => drill.name === name);
  if (runs.length + drills.length > 0) return { ...loaded, runs, drills };
  const known = listOf([...new Set(loaded.runs.map(({ run }) => run.drill))].sort().slice(0, 20));
  throw new UsageError(`No run of a drill named "${name}" was found${known && `; there are runs of ${known}`}.`);
}

async function showTrends(loaded: LoadedHistory, { out, json }: HistoryFlags, signal: AbortSignal): Promise<void> {
  const { runs, unreadable, drills } = loaded;
  const reports = runs.map(({ run }) => run);
  const histories = analyse(reports);
  const standings = standingsOf(histories, Date.now(), await statesOfDrills(drills, reports, signal));
  const data = jsonText({ status: standings, drills: histories.map(toData), unreadable });
  const subtitle = `As of ${formatInstant(new Date().toISOString())}`;
  const html = renderDashboard(standings, histories, { subtitle, unreadable: unreadable.length, reports });
  const files = { [FILES.dashboard]: html, "history.json": data };
  const dashboard =
    out === undefined
      ? await saveInState(html)
      : join(await fillOutFolder(out, await ownersOf(loaded), files), FILES.dashboard);
  const screen = screenOf(process.stdout);
  const parts = [...describe(standings, histories, reports), dashboard ? [paragraph(`Dashboard: ${dashboard}`)] : []];
  const texts = parts.filter(({ length }) => length > 0).map((blocks) => blocksToTerminal(blocks, screen));
  process.stdout.write(json ? data : texts.join("\n"));
}

function describe(standings: Standing[], histories: DrillHistory[], reports: PastRun[]): Block[][] {
  if (standings.length === 0)
    return [[paragraph("No drill's report was found. Give a drill file or a folder of reports to look elsewhere.")]];
  const { headline, tone } = fleetSummary(standings);
  const overview = [paragraph(`${headline}.`, tone), ...fleetBlocks(standings)];
  if (histories.length > MAX_IN_DETAIL) {
    const watched = histories.flatMap((history) =>
      concernsOf(history).map((concern) => paragraph(`${history.drill}: ${concern}`, "warn")),
    );
    const advice = `${count(histories.length, "drill")}; add --drill NAME for the phases and forecast of one.`;
    return [overview, watched, [paragraph(advice, "muted")]];
  }
  const details = histories.flatMap((history) => [
    [
      paragraph(`Drill ${history.drill}`),
      ...factBlocks(history, standings.find(({ drill }) => drill === history.drill) as Standing),
    ],
    trendBlocks(history),
    troubleBlocks(
      reports.filter(({ drill }) => drill === history.drill),
      MAX_TROUBLES,
    ),
  ]);
  return [overview, ...details];
}

function toData({ drill, verdicts, lastPassedAt, trends, forecast, runs }: DrillHistory): object {
  return { drill, verdicts, lastPassedAt, trends: trends.map(({ points: _, ...trend }) => trend), forecast, runs };
}

async function saveInState(html: string): Promise<string | null> {
  const path = join(stateDir(), FILES.dashboard);
  try {
    await mkdir(stateDir(), { recursive: true });
    await writeFileAtomic(path, html, { fsync: false });
    return path;
  } catch (error) {
    tell(`warning: the dashboard was not written; give --out: ${messageOf(error)}`);
    return null;
  }
}
