import { UsageError } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { PublishedReport } from "../../drill/options.ts";
import { runDrill } from "../../drill/pipeline.ts";
import { failToStart } from "../../drill/turn.ts";
import { sealIndex } from "../../evidence/index-file.ts";
import { claimOutFolder, type OutFolder } from "../../evidence/out-folder.ts";
import { partOfSharedFolder } from "../../evidence/report-folders.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import { table } from "../../report/document.ts";
import { VERDICTS } from "../../report/sections/verdict.ts";
import { blocksToTerminal, screenOf } from "../../report/terminal.ts";
import { formatOptionalDuration } from "../../report/words.ts";
import { tell } from "../terminal/live-lines.ts";
import { printReports, type ReportFlags, statusOf, terminalObserver } from "../terminal/observer.ts";

/** `run` with several drills, so many at a time. One that cannot start does not stop the others. */
export async function runSeveral(
  drills: Drill[],
  flags: ReportFlags & { backup?: string; jobs: number },
  signal: AbortSignal,
): Promise<void> {
  const asWritten = drills.filter(({ isAimed }) => !isAimed && flags.backup === undefined);
  const noRoom = (error: unknown): Promise<never> => failToStart(asWritten, error, signal, tell);
  const root = flags.out === undefined ? undefined : await claimOutFolder(flags.out, drills).catch(noRoom);
  const faults: unknown[] = [];
  async function runOne(drill: Drill): Promise<PublishedReport[]> {
    const observer = terminalObserver(announce, drill.name);
    try {
      const out = root && (await partOfSharedFolder(root.path, drills, drill));
      return await runDrill(drill, { out, backup: flags.backup, exclusive: true, signal, observer });
    } catch (error) {
      faults.push(error);
      tell(`${drill.name}: no report: ${error instanceof UsageError ? error.message : (error as Error).stack}`);
      return [];
    } finally {
      observer.stop();
    }
  }
  // After an interruption, those still waiting get a cancelled report too.
  const published = (await inParallel(drills, flags.jobs, new AbortController().signal, runOne)).flat();
  if (root) await sealSharedFolder(root, drills, published);
  if (published.length > 0) printReports(published, flags);
  if (!flags.json) printOverview(published);
  process.exitCode = statusOf(published, signal);
  // A bad backup outranks everything, and a drill that did not run outranks a missed objective.
  if (faults.length > 0 && [0, 3].includes(process.exitCode))
    process.exitCode = faults[0] instanceof UsageError ? 2 : 4;
}

async function sealSharedFolder(root: OutFolder, drills: Drill[], published: PublishedReport[]): Promise<void> {
  if (published.length === 0) return root.discard();
  await root.finish();
  const [keyFile, ...others] = new Set(drills.map(({ signingKey }) => signingKey));
  await sealIndex(root.path, published, keyFile && others.length === 0 ? await readSigningKey(keyFile) : null);
}

function announce(published: PublishedReport[]): void {
  for (const { report } of published) tell(`${report.drill}: ${report.verdict} at ${report.target.requested}`);
}

function printOverview(published: PublishedReport[]): void {
  const rows = published.map(({ report: { drill, target, verdict, failure, rto } }) => [
    drill,
    target.requested,
    { text: VERDICTS[verdict].label, tone: VERDICTS[verdict].tone },
    formatOptionalDuration(rto.totalMs),
    failure?.code ?? "",
  ]);
  const blocks = table(["Drill", "Target", "Verdict", ">RTO", "Cause"], rows);
  process.stdout.write(`\n${blocksToTerminal(blocks, screenOf(process.stdout))}`);
}
