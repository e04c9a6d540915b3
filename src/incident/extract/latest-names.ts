import { blamesBackup, DrillError, UsageError } from "../../core/errors.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { parseTarget } from "../../spec/target.ts";
import type { IncidentRun } from "../incident-run.ts";
import { PROVED_READS } from "../partial/selection.ts";
import { type LatestNames, readLatestNames } from "../table-dump/ledger-tables.ts";
import { databasesOf, withoutPrepared } from "../view.ts";

/** Restores the catalogs at the archive's end, since only they show which tables the ledgers' names mean. */
export async function restoreLatestNames(
  incident: IncidentRun,
  database: string,
  ledgers: readonly SpecOf<"erased">[],
): Promise<LatestNames | undefined> {
  const { signal } = incident.watchdog;
  const read = async (): Promise<LatestNames | undefined> => {
    const { copy, stopOf } = await incident.restore(await incident.plan(parseTarget("latest")));
    const latest = await withoutPrepared(await copy.promote(stopOf(0)));
    if (![...(await databasesOf(latest)).values()].includes(database)) return undefined;
    return inDatabase(latest.server, database, signal, async (session) => {
      await incident.partial?.requireKept(session, latest.stop.end);
      return readLatestNames(session, ledgers);
    });
  };
  try {
    return await incident.offTheRecord(() => incident.onPartOfCluster({ ...PROVED_READS, tables: [] }, read));
  } catch (error) {
    if (!(error instanceof DrillError) || signal.aborted || !blamesBackup(error.code)) throw error;
    // Going by the names would hand back erased people if two tables have exchanged theirs.
    throw new UsageError(
      `People who were erased cannot be left out: only the archive's end shows which tables the erased checks mean, and it cannot be restored (${error.code}). If no table or column that they name has been renamed since the target, add --same-names.`,
    );
  }
}
