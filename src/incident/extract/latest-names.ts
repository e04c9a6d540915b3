import { blamesBackup, DrillError, UsageError } from "../../core/errors.ts";
import { inDatabase } from "../../postgres/sql-session.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import { parseTarget } from "../../spec/target.ts";
import type { IncidentRun } from "../incident-run.ts";
import { ledgersIn } from "../ledgers.ts";
import { PROVED_READS } from "../partial/selection.ts";
import type { Erasures } from "../table-dump/erasures.ts";
import { type LatestNames, readLatestNames } from "../table-dump/ledger-tables.ts";
import { databasesOf, withoutPrepared } from "../view.ts";

/** By the name that it has at the archive's end, each database that has an erased check. */
export type LatestDatabases = Map<string, LatestNames>;

export const IF_SAME_NAMES = "If the names that they use meant the same data at the target, add --same-names.";

/** Restores the catalogs at the archive's end, since only they show which tables the ledgers' names mean. */
export async function restoreLatestNames(incident: IncidentRun, drill: DrillSpec): Promise<LatestDatabases> {
  const { signal } = incident.watchdog;
  const read = async (): Promise<LatestDatabases> => {
    const { copy, stopOf } = await incident.restore(await incident.plan(parseTarget("latest")));
    const latest = await withoutPrepared(await copy.promote(stopOf(0)));
    const found: LatestDatabases = new Map();
    for (const database of (await databasesOf(latest)).values()) {
      const ledgers = ledgersIn(drill, database);
      if (ledgers.length === 0) continue;
      await inDatabase(latest.server, database, signal, async (session) => {
        await incident.partial?.requireKept(session, latest.stop.end);
        found.set(database, await readLatestNames(session, ledgers));
      });
    }
    return found;
  };
  try {
    return await incident.offTheRecord(() => incident.onPartOfCluster({ ...PROVED_READS, tables: [] }, read));
  } catch (error) {
    if (!(error instanceof DrillError) || signal.aborted || !blamesBackup(error.code)) throw error;
    // Going by the names would hand back erased people if two tables have exchanged theirs.
    throw cannotLeaveOut(
      `only the archive's end shows which tables the erased checks mean, and it cannot be restored (${error.code})`,
      IF_SAME_NAMES,
    );
  }
}

/**
 * The erased checks of the database that was called `wanted` at the target, where `databases` gives the names by OID.
 * Without `latest`, names are taken as they stand.
 */
export function ledgersThen(
  drill: DrillSpec,
  wanted: string,
  databases: ReadonlyMap<number, string>,
  latest?: LatestDatabases,
): Pick<Erasures, "ledgers" | "latest"> {
  const namesThen = [...databases.values()];
  const ledgers = drill.checks
    .filter((check) => check.type === "erased")
    .filter(({ name, database = drill.database }) => {
      const today = latest?.get(database);
      const followed = today && databases.get(today.database);
      // It may have been filled from the wanted one.
      if (!followed && !namesThen.includes(database))
        throw cannotLeaveOut(`there was no database "${database}" then`, remedyFor(name));
      if (!latest) return database === wanted;
      if (!followed || (database === wanted && followed !== wanted))
        throw cannotLeaveOut(
          `the erased checks' database "${database}" has been dropped or replaced since`,
          IF_SAME_NAMES,
        );
      return followed === wanted;
    });
  return { ledgers, latest: [...(latest?.values() ?? [])].find(({ database }) => databases.get(database) === wanted) };
}

export function cannotLeaveOut(reason: string, remedy: string): UsageError {
  return new UsageError(`People who were erased cannot be left out: ${reason}. ${remedy}`);
}

export function remedyFor(check: string): string {
  return `Make the check fit the tables as they were, or add --skip-check ${JSON.stringify(check)} and repeat the erasures yourself.`;
}
