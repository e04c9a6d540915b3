import { createReadStream } from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import { formatBytes, nameSome } from "../../core/units.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { withoutServices } from "../../drill/file/without-services.ts";
import type { PipelineOptions, PublishedReport } from "../../drill/options.ts";
import { verifyCopy } from "../../drill/stages/verify.ts";
import { clientEnvironment, type Server } from "../../postgres/server.ts";
import type { ReplayedServer } from "../../recovery/physical/cluster.ts";
import type { ReplayPlan } from "../../recovery/physical/plan/plan.ts";
import { spareBytes } from "../../recovery/watchdog.ts";
import type { Salvage } from "../../result/incident.ts";
import type { Assumption } from "../../result/report.ts";
import { capture as runInside } from "../../sandbox/capture.ts";
import { parseTarget } from "../../spec/target.ts";
import type { WalHistory } from "../../wal/follow.ts";
import { type IncidentRun, investigate } from "../incident-run.ts";
import { guardScript, type LedgerGuard, readLedgerGuards } from "../ledger-guard.ts";
import { ledgersIn } from "../ledgers.ts";
import { LARGE_OBJECT_OIDS } from "../partial/kept-files.ts";
import { LeftOut, UNDEFINED_FILE } from "../partial/left-out.ts";
import { selectionForChecks, type TableSelection } from "../partial/selection.ts";
import { requireSoundTables } from "../sound-tables.ts";
import { asTransaction } from "../table-dump/script.ts";
import { relationsIn, withoutPrepared } from "../view.ts";
import { DamagedRowSaver } from "./capture.ts";
import { TableChoice } from "./choice.ts";
import { compare } from "./compare.ts";
import { locateCulprits } from "./culprits.ts";
import { type DroppedPart, saveDropped } from "./dropped/save.ts";
import { CONFLICTS_FILE, DROPPED_FILE, PATCH_FILE } from "./files.ts";
import { captureSteps } from "./steps.ts";
import { noteDroppedLimits, noteLimits, salvageFailed, summarise } from "./summary.ts";
import { type DamageTrace, traceDamage } from "./trace.ts";

export interface SalvageRequest {
  xids: readonly number[];
  tables?: readonly string[];
  excludedTables?: readonly string[];
  mirror?: number;
}

/** One transaction holds each damaged table, its indexes and its neighbours, and the temporary tables for its rows. */
const LOCKS_FOR_TABLE = 32;

interface WrittenScripts {
  summary: Salvage;
  guards: readonly LedgerGuard[];
}

/** Writes the patch that undoes some transactions, and tries it on the latest copy. It throws only a UsageError. */
export function salvage(given: Drill, request: SalvageRequest, options: PipelineOptions): Promise<PublishedReport[]> {
  // Drift is of the whole cluster, which salvage does not restore.
  const drill = withoutServices({ ...given, checks: given.checks.filter(({ type }) => type !== "drift") });
  const wish = { target: parseTarget("latest"), mirror: request.mirror };
  return investigate({ kind: "salvage", drill, ...wish }, options, async (incident) => {
    const { watchdog } = incident;
    const { culprits, plan } = await locateCulprits(incident, request.xids);
    options.observer.tell(await describeDisk(plan, incident.repository.workspace.root));
    const { route, backup, repository } = plan;
    const traceIn = (wal: WalHistory): Promise<DamageTrace> =>
      watchdog.race(traceDamage(wal, culprits, backup.startLsn));
    const isArchived = route.firstAbsent(route.geometry.segmentAt(backup.startLsn)) > route.last;
    const trace = isArchived ? await traceIn({ supply: repository.supply, route }) : null;
    const selection = trace
      ? selectionFor(trace, drill)
      : "the damaged tables are named in WAL that only the backup has";
    const choice = new TableChoice(request.tables, request.excludedTables);
    const summary = await incident.onPartOfCluster(selection, () =>
      mend(incident, plan, choice, async (wal) => trace ?? traceIn(wal)),
    );
    requireSomething(summary);
  });
}

async function mend(
  incident: IncidentRun,
  plan: ReplayPlan,
  choice: TableChoice,
  traceOf: (wal: WalHistory) => Promise<DamageTrace>,
): Promise<Salvage> {
  const loaded = await incident.restore(plan);
  const { prefetcher: wal, sandbox, workspace } = loaded.context;
  const trace = await traceOf(wal);
  const written = new Set(trace.steps.flat().flatMap(({ work }) => work.tallies.map(({ id }) => id)));
  loaded.copy.reserveLocks(LOCKS_FOR_TABLE * written.size);
  const capture = new DamagedRowSaver(sandbox.paths.work, trace.blind);
  const beforeDrops = await captureSteps(incident, loaded, trace, capture);
  const latest = await withoutPrepared(await loaded.copy.promote(loaded.stopOf(0)));
  return incident.examine(latest, async () => {
    const { drill, watchdog } = incident;
    const { signal } = watchdog;
    const summary = await summarise(incident, latest, trace, capture.names);
    await requireSoundTables(incident, latest, summary.database, [...capture.tables.keys()]);
    const relations = await relationsIn(latest.server, summary.database, signal);
    const live = new Set(relations.map(({ name }) => name));
    const ledgers = ledgersIn(drill, summary.database);
    const guards = await readLedgerGuards(ledgers);
    const scratchDir = workspace.folder("salvage");
    const context = { capture, choice, scratchDir, live, ledgers };
    const warn = (limit: Assumption): void => incident.warn(limit);
    const tables = await watchdog.race(
      saveDropped(beforeDrops, { ...context, latest: latest.server, database: summary.database, warn, signal }),
    );
    const columns = await watchdog.race(compare(incident, latest.server, { ...context, wal, trace, summary, guards }));
    const dropped = [...tables, ...columns];
    for (const name of [PATCH_FILE, CONFLICTS_FILE])
      await incident.outputs.write(name, createReadStream(join(scratchDir, name)));
    incident.record({ own: { salvage: summary } });

    await tryPatch(incident, latest, join(scratchDir, PATCH_FILE), { summary, guards });
    if (dropped.length > 0) {
      await tryDropped(incident, latest.server, dropped, { scratchDir, summary, guards });
      noteDroppedLimits(incident, dropped, capture, summary);
    }
    noteLimits(incident, summary, capture, trace);
    return summary;
  });
}

/** Applies the patch to the latest copy, and runs the drill's checks on the result. */
async function tryPatch(
  incident: IncidentRun,
  latest: ReplayedServer,
  file: string,
  written: WrittenScripts,
): Promise<void> {
  const { summary } = written;
  const { drill, repository } = incident;
  const refusal = await apply(incident, file, latest.server, written);
  if (refusal) throw salvageFailed(`The patch failed on the latest copy, so it was not kept: ${refusal}`);
  summary.applied = true;
  // Repeating erasures would hide a patch that brought someone back.
  const checks = drill.checks.map((check) => (check.type === "erased" ? { ...check, reapply: undefined } : check));
  const integrity = incident.partial ? "off" : drill.integrity;
  incident.record({ verified: await verifyCopy(repository, { ...drill, checks, integrity }, latest) });
}

/** The damaged tables, those that the checks name, and the one that takes the patch's receipt. */
function selectionFor({ database, steps, replacements }: DamageTrace, drill: Drill): TableSelection | string {
  const forChecks = selectionForChecks(drill);
  const ids = steps.flat().flatMap(({ work }) => [...work.tallies.map(({ id }) => id), ...work.droppedFiles]);
  const tables = [...new Set(ids.map((id) => replacements.get(id) ?? []))].flat();
  return typeof forChecks === "string"
    ? forChecks
    : { ...forChecks, written: { database, ids: [...ids, ...tables, ...LARGE_OBJECT_OIDS] } };
}

async function describeDisk({ backup, route }: ReplayPlan, folder: string): Promise<string> {
  const wal = (route.last + 1 - route.geometry.segmentAt(backup.startLsn)) * route.geometry.segmentBytes;
  const base = backup.restoredBytes ?? backup.storedBytes;
  const whole =
    base === null
      ? ""
      : ` (the whole cluster is ${backup.restoredBytes === null ? "at least" : "about"} ${formatBytes(base)})`;
  return (
    `Disk needed: the damaged tables, their neighbours and those that the checks read${whole}, twice if the transactions locked a table; ` +
    `up to ${formatBytes(wal)} for WAL and growth; and several times the size of the damaged rows. ` +
    `The scratch disk has ${formatBytes(Math.max(0, await spareBytes(folder)))} to spare.`
  );
}

async function tryDropped(
  incident: IncidentRun,
  server: Server,
  parts: readonly DroppedPart[],
  { scratchDir, summary, guards }: WrittenScripts & { scratchDir: string },
): Promise<void> {
  summary.inDroppedFile = parts.flatMap(({ names }) => names);
  const heading = [
    `Brings back what the transactions dropped: ${nameSome(summary.inDroppedFile, 20)}. Written by pgrehearse salvage.`,
    `It changes the schema, so apply it only if the drops were a mistake, and after ${PATCH_FILE}.`,
    "It is one transaction. It holds row data: keep it private.",
    `Apply it with: psql -X -f ${DROPPED_FILE}`,
  ];
  const content = asTransaction(heading, [
    Readable.from([Buffer.from(guards.map(guardScript).join(""))]),
    ...parts.map(({ path }) => createReadStream(path)),
  ]);
  await incident.outputs.write(DROPPED_FILE, content);
  await copyFile(incident.outputs.pathOf(DROPPED_FILE), join(scratchDir, DROPPED_FILE));
  const refusal = await apply(incident, join(scratchDir, DROPPED_FILE), server, { summary, guards });
  const text = `${DROPPED_FILE} failed on the latest copy, so it needs editing: ${refusal}`;
  if (refusal) incident.warn({ id: "dropped-file", text });
}

/** The very file that the user gets, through psql as they would run it. Its errors may quote rows, so only a code is returned. */
async function apply(
  incident: IncidentRun,
  file: string,
  server: Server,
  { summary: { database }, guards }: WrittenScripts,
): Promise<string | null> {
  const { sandbox } = server;
  const name = basename(file);
  await sandbox.put(file, name);
  // The sandbox cannot see the ledgers.
  const digests = guards.flatMap(({ variable, sha256 }) => ["-v", `${variable}=${sha256}`]);
  const psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=sqlstate", ...digests, "-f", name];
  const running = runInside(sandbox, psql, { env: clientEnvironment(server, database), cwd: sandbox.paths.work });
  const { exitCode, stderr } = await incident.watchdog.race(running);
  if (incident.partial && stderr.includes(UNDEFINED_FILE)) throw new LeftOut(`${name} reads a table that was left out`);
  return exitCode === 0 ? null : stderr.split("\n").at(-1) || `status ${exitCode}`;
}

function requireSomething({ tables, inDroppedFile }: Salvage): void {
  if (tables.length === 0 || tables.some(({ refused }) => !refused)) return;
  const reasons = tables.map(({ table, refused }) => `${table}: ${refused}.`);
  const instead = inDroppedFile ? ` ${DROPPED_FILE} brings back ${nameSome(inDroppedFile, 20)}.` : "";
  throw salvageFailed(`No table can be patched. ${reasons.join(" ")}${instead}`);
}
