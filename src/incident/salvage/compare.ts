import { join } from "node:path";
import { withScope } from "../../core/scope.ts";
import { EXACT_SETTINGS } from "../../postgres/exact-values.ts";
import type { Server } from "../../postgres/server.ts";
import { SqlSession } from "../../postgres/sql-session.ts";
import type { Salvage } from "../../result/incident.ts";
import type { SpecOf } from "../../spec/checks.ts";
import type { WalHistory } from "../../wal/follow.ts";
import type { IncidentRun } from "../incident-run.ts";
import type { LedgerGuard } from "../ledger-guard.ts";
import { isAbout, mayErase } from "../ledgers.ts";
import { LeftOut } from "../partial/left-out.ts";
import type { DamagedRowSaver } from "./capture.ts";
import type { TableChoice } from "./choice.ts";
import { findDerivations } from "./derived/derivations.ts";
import { listDoubts } from "./derived/doubts.ts";
import { findTableDoubts, laterWorkIn } from "./derived/unstaged.ts";
import { loadColumn, writeColumn } from "./dropped/columns.ts";
import type { DroppedPart } from "./dropped/save.ts";
import { screenErased } from "./erased.ts";
import { CONFLICTS_FILE, PATCH_FILE, writeConflicts, writePatch } from "./files.ts";
import { loadLaterWrites } from "./later/load.ts";
import { screenLaterWork } from "./later/screen.ts";
import { planWatches } from "./later/watch.ts";
import { ledgersOnTables } from "./ledger-views.ts";
import { countOutcome } from "./outcome.ts";
import { PATCH_FUNCTION_SETTINGS, rehearsalBlocks } from "./patch-function.ts";
import { inKeyOrder, readRules } from "./rules.ts";
import { INTERLEAVED, mark, screenKeys } from "./screen.ts";
import { type LostColumn, type StagedTable, stageAll } from "./stage.ts";
import { noteHiddenWork, noteTableDoubts } from "./summary.ts";
import type { DamageTrace } from "./trace.ts";
import { describeTriggers, hasFunctionThatCatches } from "./triggers.ts";

export interface Comparison {
  wal: WalHistory;
  capture: DamagedRowSaver;
  trace: DamageTrace;
  summary: Salvage;
  choice: TableChoice;
  /** The tables that the latest copy has. */
  live: ReadonlySet<string>;
  ledgers: readonly SpecOf<"erased">[];
  guards: readonly LedgerGuard[];
  /** Takes the patch and the conflicts, so that a run cut short hands over no half of a patch. */
  scratchDir: string;
}

/** Holds the damaged rows against the latest copy, which is left as it was. Fills in the summary, and returns the dropped columns. */
export async function compare(
  incident: IncidentRun,
  server: Server,
  { wal, capture, trace, summary, choice, live, ledgers: checked, guards, scratchDir }: Comparison,
): Promise<DroppedPart[]> {
  const { drill, watchdog } = incident;
  const { signal } = watchdog;
  return withScope(async (scope) => {
    const session = await SqlSession.open(scope, server, summary.database, { signal, writable: true });
    await session.client.query([...EXACT_SETTINGS, ...PATCH_FUNCTION_SETTINGS].join(""));
    const checks = drill.checks.filter(({ database = drill.database }) => database === summary.database);
    const ledgers = await ledgersOnTables(session, checked, [...capture.tables.values()]);
    const ledgerColumns = (names: string[]): string[] =>
      ledgers.filter((check) => isAbout(check, names)).map(({ column }) => column);
    const { excludes } = choice;
    const all = await stageAll(session, [...capture.tables.values()], { ledgerColumns, excludes });
    await choice.requireKnown(
      session,
      all.map(({ table }) => table.name),
    );

    const accepted = all.filter(({ refused }) => !refused);
    const firesTriggers = accepted.some(({ newTriggers }) => newTriggers.length > 0);
    if (incident.partial && firesTriggers && (await hasFunctionThatCatches(session)))
      throw new LeftOut("the patch fires a trigger, and a function could hide which tables that reads");
    const { derivations, unstaged } = await findDerivations(session, all);
    const rules = await readRules(session, accepted, checks, derivations);
    const ordered = inKeyOrder(accepted, rules);
    for (const check of ledgers) await screenErased(session, all, check, { scope, scratchDir, signal });
    for (const staged of ordered)
      await session.client.query([mark(staged, INTERLEAVED, "interleaved"), ...screenKeys(staged)].join(";"));
    const lost: LostColumn[] = [];
    for (const staged of ordered)
      for (const column of capture.tables.get(staged.saved.oid)?.droppedColumns ?? [])
        if (column.file) lost.push(await loadColumn(session, staged, column));
    const watches = await planWatches(session, { tables: ordered, columns: lost }, rules, trace, capture.names);
    if (watches.length > 0)
      await loadLaterWrites(session, watches, { wal, trace, sandbox: server.sandbox, scratchDir });
    noteHiddenWork(incident, watches);
    await screenLaterWork(session, ordered, { watches, trace, capture, live });
    for (const block of rehearsalBlocks(ordered, rules)) await session.query(block);

    const laterWork = laterWorkIn(trace, capture.names);
    const restoring: StagedTable[] = [];
    const listing = new Set<StagedTable>();
    const columns: DroppedPart[] = [];
    // A generated column may need the others.
    for (const column of lost.toSorted((a, b) => Number(!!a.field.generated) - Number(!!b.field.generated)))
      columns.push(await writeColumn(session, column, watches, ledgers, { scope, scratchDir, signal }));
    await listDoubts(session, derivations, laterWork);
    for (const staged of [...ordered, ...all.filter(({ refused }) => refused)]) {
      const table = await countOutcome(session, staged);
      const { droppedColumns = [] } = capture.tables.get(staged.saved.oid) ?? {};
      const lostColumns = droppedColumns.map(({ field }) => field.name);
      const isDamaged = table.deleted + table.changed + table.inserted > 0;
      if (lostColumns.length > 0) table.droppedColumns = lostColumns;
      if (lostColumns.length > 0 && !isDamaged)
        table.refused ??= `its column ${lostColumns[0]} was dropped during the damage`;
      if (isDamaged || table.conflicts > 0 || (capture.altered.has(table.table) && table.refused))
        summary.tables.push(table);
      summary.restorable += table.restorable;
      summary.conflicts += table.conflicts;
      if (table.conflicts > 0) listing.add(staged);
      if (table.restorable > 0) restoring.push(staged);
    }
    Object.assign(summary, await describeTriggers(session, restoring));
    const doubts = await findTableDoubts(session, unstaged, restoring, laterWork);
    noteTableDoubts(incident, summary, doubts);
    // A parent goes by today's name in the check, which may not be the one that it had during the damage.
    const withParents = restoring.map(({ names, references }) => ({
      names,
      references: references.map(({ parents }) => ({
        parents: [...parents, ...parents.flatMap(({ oid }) => capture.names.ofOid(trace.database, oid) ?? [])],
      })),
    }));
    const concerned = ledgers
      .filter((spec) => withParents.some((rows) => mayErase(spec, rows)))
      .map(({ name }) => name);
    const needed = guards.filter(({ check }) => concerned.includes(check));
    await writePatch(join(scratchDir, PATCH_FILE), session, restoring, rules, { summary, guards: needed });
    await writeConflicts(
      join(scratchDir, CONFLICTS_FILE),
      session,
      all.filter((staged) => listing.has(staged)),
      doubts,
    );
    return columns;
  });
}
