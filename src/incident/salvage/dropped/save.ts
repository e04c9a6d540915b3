import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import type { Server } from "../../../postgres/server.ts";
import { inDatabase, type SqlSession } from "../../../postgres/sql-session.ts";
import type { RestoredCluster } from "../../../recovery/physical/cluster.ts";
import type { StopLookup } from "../../../recovery/physical/feed/feed.ts";
import type { Assumption } from "../../../result/report.ts";
import type { SpecOf } from "../../../spec/checks.ts";
import { dumpTables, inWritableSession, type ServerToDump } from "../../table-dump/dump.ts";
import { repeatErasures, UnmatchedLedger } from "../../table-dump/erasures.ts";
import { oidsOf, readFamily } from "../../table-dump/family.ts";
import { readLatestNames, tablesThen } from "../../table-dump/ledger-tables.ts";
import { asScript } from "../../table-dump/script.ts";
import { withoutPrepared } from "../../view.ts";
import type { DamagedRowSaver } from "../capture.ts";
import type { TableChoice } from "../choice.ts";
import { counterpart, keyOf, namesOver, readShapes, type TableDefinition } from "../shape.ts";

/** A piece of dropped.sql, on the scratch disk. */
export interface DroppedPart {
  path: string;
  /** `schema.table`, or `schema.table.column`. */
  names: string[];
  /** How many of a column's values have no row to go back to. */
  unplaced?: number;
}

/** A stopped fork from just before a step that dropped something. */
export interface CopyBeforeDrop {
  copy: RestoredCluster;
  stop: StopLookup;
  database: string;
  step: number;
}

interface DropContext {
  /** The latest copy, the name that the database has there, and its tables. */
  latest: Server;
  database: string;
  live: ReadonlySet<string>;
  warn(limit: Assumption): void;
  signal: AbortSignal;
  capture: DamagedRowSaver;
  choice: TableChoice;
  ledgers: readonly SpecOf<"erased">[];
  scratchDir: string;
}

export function dropsAnything({ dropped, tables }: DamagedRowSaver, step: number): boolean {
  return [...dropped.values(), ...[...tables.values()].flatMap(({ droppedColumns }) => droppedColumns)].some(
    (each) => each.step === step,
  );
}

/** Saves the columns and the tables that were dropped, and uses the copies up. Returns the tables, last dropped first. */
export async function saveDropped(copies: readonly CopyBeforeDrop[], context: DropContext): Promise<DroppedPart[]> {
  const parts: DroppedPart[] = [];
  for (const { copy, stop, database, step } of copies) {
    const { server } = await withoutPrepared(await copy.promote(stop));
    // Salvage's copy gives up no file, so reading one that it lacks is an error.
    const source = { server, database, signal: context.signal, requireKept: async () => {} };
    parts.unshift(...(await saveStep(source, step, context)));
    await copy.discard();
  }
  return parts;
}

async function saveStep(source: ServerToDump, step: number, context: DropContext): Promise<DroppedPart[]> {
  const { capture, choice, scratchDir, live, warn } = context;
  const latest = await inDatabase(context.latest, context.database, context.signal, (session) =>
    readLatestNames(session, context.ledgers),
  );
  const { oids, erasures } = await inWritableSession(source, async (session) => {
    await saveColumns(session, capture, step, source.server.sandbox.paths.work);
    const family = await readFamily(
      session,
      [...capture.dropped].filter(([, each]) => each.step === step).map(([oid]) => oid),
    );
    const roots = family.filter((member) => member.oid === member.root && !live.has(member.name));
    const shapes = await readShapes(session, `c.oid = ${oidsOf(roots)}`);
    // A ledger whose table was made later is about none of these.
    const ledgers: SpecOf<"erased">[] = [];
    for (const spec of context.ledgers)
      if (!latest.places.has(spec.name) || (await tablesThen(session, spec, latest)).length > 0) ledgers.push(spec);
    const erasures = { scratchDir, ledgers, latest, isBeforeDrop: true };
    const chosen: number[] = [];
    for (const shape of shapes.filter((each) => !each.isView && !choice.excludes(namesOver(each)))) {
      const members = family.filter(({ root }) => root === shape.oid);
      await session.client.query("savepoint trial");
      try {
        await repeatErasures(session, members, erasures, source);
        chosen.push(shape.oid);
      } catch (error) {
        if (!(error instanceof UnmatchedLedger)) throw error;
        const text = `dropped.sql leaves out ${shape.name}, because people who were erased cannot be told from the rest: ${error.message}.`;
        warn({ id: "dropped-erasures", text });
      }
      await session.client.query("rollback to trial");
    }
    return { oids: chosen, erasures };
  });
  if (oids.length === 0) return [];
  const { archive, family, erased } = await dumpTables(source, { choose: async () => oids, erasures });
  for (const text of erased.gaps) warn({ id: "dropped-erasures", text: `In dropped.sql: ${text}` });
  const path = join(scratchDir, `tables.${step}`);
  await pipeline(asScript(archive?.entries ?? [], source.server.sandbox), createWriteStream(path, { mode: 0o600 }));
  return [{ path, names: family.filter(({ oid, root }) => oid === root).map(({ name }) => name) }];
}

async function saveColumns(
  session: SqlSession,
  { tables }: DamagedRowSaver,
  step: number,
  folder: string,
): Promise<void> {
  for (const { shape, droppedColumns, refused } of tables.values()) {
    for (const column of refused || shape.key.length === 0 ? [] : droppedColumns.filter((each) => each.step === step)) {
      const then = (await readShapes(session, `c.oid = ${shape.oid}`))[0] as TableDefinition;
      const values = [...keyOf(shape), column.field].map((field) => counterpart(field, shape, then)?.sql);
      column.file = `${folder}/column.${shape.oid}.${column.field.number}`;
      await session.query(`copy (select ${values.join(", ")} from ${then.own}) to ${pg.escapeLiteral(column.file)}`);
    }
  }
}
