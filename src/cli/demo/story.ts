import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { shellJoin } from "../../core/shell.ts";
import { runDrill } from "../../drill/run.ts";
import { claimOutFolder } from "../../publish/out-folder.ts";
import { escapeTerminal } from "../../report/escape.ts";
import type { Report } from "../../result/report.ts";
import type { Drill } from "../../spec/drill.ts";
import { loadDrill } from "../../spec/load.ts";
import { parseTarget } from "../../spec/target.ts";
import { interruption } from "../interruption.ts";
import { perform } from "../perform.ts";
import { liveThroughIncident } from "./production.ts";

const shipped = (path: string): Promise<string> => readFile(new URL(`../../../${path}`, import.meta.url), "utf8");

function say(text: string): void {
  process.stdout.write(`\n== ${escapeTerminal(text)}\n\n`);
}

/** Exits 0 only if every act turns out as the story says. */
export async function tellStory({ out }: { out?: string }): Promise<void> {
  const { path: folder, finish } = await claimOutFolder(out ?? (await mkdtemp(join(tmpdir(), "pgrehearse-demo-"))));
  say("A course-booking site takes its nightly backup. Next day a bad script damages the bookings, and work goes on.");
  const before = await liveThroughIncident(folder, interruption);
  const file = join(folder, "drill.yaml");
  await writeFile(file, await shipped("drills/demo.yaml"));
  const drill = await loadDrill(file);
  await finish();

  async function drillAt(target: string, name: string): Promise<Report | undefined> {
    interruption.throwIfAborted();
    const aimed: Drill = { ...drill, targets: [parseTarget(target)] };
    return (await perform(aimed, { out: join(folder, name) }, (run) => runDrill(run, aimed)))[0]?.report;
  }

  say("Drill 1: recover to the latest point. The restore works, but the invariants should fail.");
  if ((await drillAt("latest", "1-latest"))?.failure?.code !== "check-failed") return offScript();
  say(`Drill 2: recover to ${before}, just before the script. They should pass.`);
  if ((await drillAt(before, "2-before"))?.verdict !== "passed") return offScript();

  say(`It all turned out as expected. The backup is yours to try: ${shellJoin(["pgrehearse", "backups", file])}`);
  process.exitCode = 0;
}

function offScript(): void {
  say("That is not how the story goes; the report above says why.");
  process.exitCode ||= 1;
}
