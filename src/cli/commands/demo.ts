import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Command } from "commander";
import { stringify } from "yaml";
import { shellJoin } from "../../core/shell.ts";
import { aimAt, loadDrill } from "../../drill/file/load.ts";
import { runDrill } from "../../drill/pipeline.ts";
import { claimOutFolder } from "../../evidence/out-folder.ts";
import { bisect } from "../../incident/bisect/bisect.ts";
import { extract } from "../../incident/extract/extract.ts";
import { parseBounds } from "../../incident/range.ts";
import { salvage } from "../../incident/salvage/salvage.ts";
import { escapeTerminal } from "../../report/escape.ts";
import type { Report } from "../../result/report.ts";
import { parseTarget } from "../../spec/target.ts";
import { accountOf } from "../../tasks/demo/club.ts";
import { writeDemoDrill } from "../../tasks/demo/drill-file.ts";
import { liveThroughIncident } from "../../tasks/demo/production.ts";
import { runAndPrint } from "../terminal/observer.ts";
import { printPostmortem } from "./postmortem.ts";

export function define(command: Command, signal: AbortSignal): void {
  command
    .option("--out <dir>", "a new or empty folder for its backup, drill file and reports (default: under $TMPDIR)")
    .addHelpText("after", "\nExample:\n  pgrehearse demo --out demo")
    .action((flags: { out?: string }) => tellStory(flags, signal));
}

function say(text: string): void {
  process.stdout.write(`\n== ${escapeTerminal(text)}\n\n`);
}

/** Exits 0 only if every act turns out as the story says. */
async function tellStory({ out }: { out?: string }, signal: AbortSignal): Promise<void> {
  const { path: folder, finish } = await claimOutFolder(out ?? (await mkdtemp(join(tmpdir(), "pgrehearse-demo-"))), []);
  say("A course-booking site takes its nightly backup. Next day a bad script damages the bookings, and work goes on.");
  const before = await liveThroughIncident(folder, signal);
  const file = await writeDemoDrill(folder);
  const drill = await loadDrill(file);
  await finish();

  async function act(name: string, task: Parameters<typeof runAndPrint>[2]): Promise<Report | undefined> {
    signal.throwIfAborted();
    return (await runAndPrint({ out: join(folder, name) }, signal, task))[0]?.report;
  }

  say("1. A drill to the latest point. The restore works, but the checks should fail.");
  const latest = await act("1-latest", (options) => runDrill(drill, options));
  if (latest?.failure?.code !== "check-failed") return offScript();

  const served = "A student enrols on the copy, and the mail that would have gone out again is caught.";
  const application = drill.services.length > 0 ? served : "The club's site cannot be started in this sandbox.";
  say(`2. A drill to ${before}, just before the script. They should pass. ${application}`);
  const earlier = await act("2-before", (options) => runDrill(aimAt(drill, before), options));
  if (earlier?.verdict !== "passed") return offScript();
  if (earlier.services && !earlier.outbound.some(({ caught }) => caught)) return offScript();

  say(
    "3. Restoring the whole cluster to that point would lose the later bookings. So first, which transaction did it?",
  );
  const culprit = (
    await act("3-bisect", (options) => bisect(drill, { ...parseBounds({}), check: "paid for something" }, options))
  )?.culprit;
  if (!culprit) return offScript();

  say(`4. Undo transaction ${culprit.xid}, and keep what people did after it.`);
  const mended = await act("4-salvage", (options) => salvage(drill, { xids: [Number(culprit.xid)] }, options));
  if (mended?.verdict !== "passed") return offScript();

  say("5. The bookings of those lessons as they were, to load beside the live table. Nothing else is restored.");
  const request = { tables: ["booking"], where: "lesson_id <= 5", into: "before_script", database: drill.database };
  const extracted = await act("5-extract", (options) =>
    extract(drill, { ...request, format: "plain", target: parseTarget(culprit.recoverTo) }, options),
  );
  if (extracted?.verdict !== "passed") return offScript();

  say("6. The postmortem. The patch was never applied to production, so the return of traffic stays blank.");
  const events = join(folder, "events.yaml");
  await writeFile(
    events,
    stringify(accountOf({ start: culprit.committedAt, detected: latest.startedAt, decision: mended.startedAt })),
  );
  await printPostmortem([join(folder, "3-bisect"), join(folder, "4-salvage")], {
    events,
    out: join(folder, "6-postmortem"),
  });

  say(`It all turned out as expected. The backup is yours to try: ${shellJoin(["pgrehearse", "backups", file])}`);
  process.stdout.write(`Report: ${escapeTerminal(join(folder, "2-before", "report.html"))}\n`);
  process.exitCode = 0;
}

function offScript(): void {
  say("That is not how the story goes; the report above says why.");
  process.exitCode ||= 1;
}
