import { UsageError } from "../../core/errors.ts";
import { count } from "../../core/units.ts";
import { statesOfDrills } from "../../drill/drill-state.ts";
import { writeBundle } from "../../evidence/history/bundle.ts";
import { parsePeriod } from "../../evidence/history/period.ts";
import { claimOutFolder } from "../../evidence/out-folder.ts";
import { readSigningKey } from "../../evidence/seal/keys.ts";
import { verifyEvidence } from "../../evidence/seal/verify.ts";
import { paragraph } from "../../report/document.ts";
import { formatNumber } from "../../report/words.ts";
import { newRunId } from "../../result/start-run.ts";
import { type LoadedHistory, ownersOf } from "../../tasks/history/places.ts";
import { printListing } from "../terminal/print-listing.ts";
import { describeVerification } from "../terminal/verification.ts";

export interface ExportFlags {
  from?: string;
  to?: string;
  out?: string;
  signingKey?: string;
  json?: boolean;
}

/** Exports a period and verifies the result, so that a run altered while in the history shows before an auditor finds it. */
export async function exportBundle(
  load: () => Promise<LoadedHistory>,
  flags: ExportFlags,
  signal: AbortSignal,
): Promise<void> {
  const period = parsePeriod(flags.from, flags.to);
  const key = flags.signingKey === undefined ? null : await readSigningKey(flags.signingKey);
  const loaded = await load();
  const { runs: all, unreadable } = loaded;
  const runs = all.filter(
    ({ run }) => Date.parse(run.startedAt) >= period.from && Date.parse(run.startedAt) <= period.to,
  );
  if (runs.length === 0) throw new UsageError(`No run started in that period, among ${count(all.length, "report")}.`);

  const states = await statesOfDrills(
    loaded.drills,
    runs.map(({ run }) => run),
    signal,
  );
  const out = await claimOutFolder(flags.out ?? `pgrehearse-evidence-${newRunId()}`, await ownersOf(loaded));
  await writeBundle(out, { runs, unreadable }, { period, states, key, signal }).catch(async (error) => {
    await out.discard();
    throw error;
  });
  const verification = await verifyEvidence(out.path, [], signal);
  const notPassed = runs.filter(({ run }) => run.verdict !== "passed").length;
  const blocks = [
    paragraph(
      `Exported ${count(runs.length, "report")}, of which ${formatNumber(notPassed)} did not pass, to ${out.path}`,
    ),
    ...describeVerification(out.path, verification),
  ];
  const data = { bundle: out.path, reports: runs.length, notPassed, unreadable, verification };
  printListing(data, blocks, flags.json);
  // A report that cannot be read has no date, so it may belong to the period.
  process.exitCode = verification.intact && unreadable.length === 0 ? 0 : 1;
}
