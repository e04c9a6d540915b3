import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { packageFile } from "../../core/package.ts";
import { shellJoin } from "../../core/shell.ts";
import { aimAt, loadDrill } from "../../drill/file/load.ts";
import { runDrill } from "../../drill/run.ts";
import type { Job } from "../../drill/stages/publish.ts";
import { claimOutFolder } from "../../evidence/out-folder.ts";
import { escapeTerminal } from "../../report/escape.ts";
import type { Report } from "../../result/report.ts";
import { bisect } from "../../tasks/bisect/bisect.ts";
import { accountOf } from "../../tasks/demo/club.ts";
import { liveThroughIncident } from "../../tasks/demo/production.ts";
import { parseBounds } from "../../tasks/incident/range.ts";
import { salvage } from "../../tasks/salvage/salvage.ts";
import { interruption } from "../interruption.ts";
import { perform } from "../perform.ts";
import { printPostmortem } from "../print-postmortem.ts";
import { tell } from "../terminal/tell.ts";

function say(text: string): void {
  process.stdout.write(`\n== ${escapeTerminal(text)}\n\n`);
}

/** Exits 0 only if every act turns out as the story says. */
export async function tellStory({ out }: { out?: string }): Promise<void> {
  const { path: folder, finish } = await claimOutFolder(out ?? (await mkdtemp(join(tmpdir(), "pgrehearse-demo-"))));
  say("A course-booking site takes its nightly backup. Next day a bad script damages the bookings, and work goes on.");
  const before = await liveThroughIncident(folder, interruption);
  const file = join(folder, "drill.yaml");
  await writeFile(file, await readFile(packageFile("drills/demo.yaml")));
  const drill = await loadDrill(file);
  await finish();

  async function act(name: string, job: Job): Promise<Report | undefined> {
    interruption.throwIfAborted();
    return (await perform(drill, { out: join(folder, name) }, job))[0]?.report;
  }

  say("1. A drill to the latest point. The restore works, but the invariants should fail.");
  const latest = await act("1-latest", (run) => runDrill(run, drill));
  if (latest?.failure?.code !== "check-failed") return offScript();

  say(`2. A drill to ${before}, just before the script. They should pass.`);
  const earlier = await act("2-before", (run) => runDrill(run, aimAt(drill, before)));
  if (earlier?.verdict !== "passed") return offScript();

  say("3. Switching to that copy would lose the later bookings. So first, which transaction did it?");
  const culprit = (
    await act("3-bisect", async (run) => [
      await bisect(run, drill, { ...parseBounds({}), check: "paid for something" }),
    ])
  )?.culprit;
  if (!culprit) return offScript();

  say(`4. Undo transaction ${culprit.xid}, and keep what people did after it.`);
  const mended = await act("4-salvage", async (run) => [
    await salvage(run, drill, { xids: [Number(culprit.xid)], announce: tell }),
  ]);
  if (mended?.verdict !== "passed") return offScript();

  say("5. The postmortem. The patch was never applied to production, so the return of traffic stays blank.");
  const events = join(folder, "events.yaml");
  await writeFile(
    events,
    stringify(accountOf({ start: culprit.committedAt, detected: latest.startedAt, decision: mended.startedAt })),
  );
  await printPostmortem([join(folder, "3-bisect"), join(folder, "4-salvage")], {
    events,
    out: join(folder, "5-postmortem"),
  });

  say(`It all turned out as expected. The backup is yours to try: ${shellJoin(["pgrehearse", "backups", file])}`);
  process.stdout.write(`Report: ${escapeTerminal(join(folder, "2-before", "report.html"))}\n`);
  process.exitCode = 0;
}

function offScript(): void {
  say("That is not how the story goes; the report above says why.");
  process.exitCode ||= 1;
}
