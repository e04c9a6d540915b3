import { once } from "node:events";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { probeBatches } from "../../../src/checks/integrity/batches.ts";
import { findDrift } from "../../../src/checks/integrity/collations.ts";
import { planConstraints } from "../../../src/checks/integrity/constraints.ts";
import { coverageProbes } from "../../../src/checks/integrity/cross-check/coverage.ts";
import { planRelations } from "../../../src/checks/integrity/relations.ts";
import { planSequences } from "../../../src/checks/integrity/sequences.ts";
import { readDefinitions } from "../../../src/checks/integrity/sound-tables.ts";
import { addStandIns } from "../../../src/checks/integrity/stand-ins.ts";
import { NO_TOOLS } from "../../../src/checks/integrity/tools.ts";
import { listTables } from "../../../src/checks/queries/census.ts";
import { listIndexesAndConstraints } from "../../../src/checks/queries/indexes-and-constraints.ts";
import { rowsHeld } from "../../../src/checks/queries/rows-held.ts";
import { withScope } from "../../../src/core/scope.ts";
import { readRelations } from "../../../src/incident/names.ts";
import { readReferences } from "../../../src/incident/references.ts";
import { refuseChangedDefinitions } from "../../../src/incident/salvage/definitions.ts";
import { findDerivations } from "../../../src/incident/salvage/derived/derivations.ts";
import { readStorage } from "../../../src/incident/salvage/later/columns.ts";
import { readRules } from "../../../src/incident/salvage/rules.ts";
import { readShapes } from "../../../src/incident/salvage/shape.ts";
import { describeTriggers, readActiveTriggers, readTriggerPrints } from "../../../src/incident/salvage/triggers.ts";
import { findUnsupported } from "../../../src/incident/salvage/understood.ts";
import { readFamily } from "../../../src/incident/table-dump/family.ts";
import { readDependants, readPrerequisites } from "../../../src/incident/table-dump/prerequisites.ts";
import { detachFromParents, leaveExtensions } from "../../../src/incident/table-dump/set-apart.ts";
import { findTable, noSuchTable } from "../../../src/postgres/catalog/tables.ts";
import { SqlSession } from "../../../src/postgres/sql-session.ts";
import { readSchema } from "../../../src/tasks/init/schema.ts";
import { useCluster } from "../../checks/support.ts";
import { HOST_MAJOR } from "../../support/programs.ts";

const [FEW, GROWTH] = [40, 4];

/** Each tenant also adds a partition to `event` and a key to `plan`, so the tables that are asked about grow too. */
const tenants = (database, count) => `
  create database ${database}; \\c ${database}
  create function touch() returns trigger language plpgsql as 'begin return new; end';
  create table plan (id serial primary key);
  create table event (id serial, tenant int, plan int references plan, primary key (id, tenant)) partition by list (tenant);
  select format('create schema t%1$s;
    create table t%1$s.customer (id serial primary key, plan int not null references plan, n int check (n > 0));
    create table t%1$s.sale (id int generated always as identity, customer int references t%1$s.customer);
    create table t%1$s.event partition of event for values in (%1$s);
    create trigger touch before update on t%1$s.event for each row execute function touch()', n)
  from generate_series(1, ${count}) n \\gexec
`;
const cluster = useCluster(tenants("few", FEW) + tenants("many", FEW * GROWTH), { conf: "autovacuum = off" });

const STATISTICS = {
  "from initdb": "",
  "that call every catalog empty":
    "update pg_class set reltuples = 0, relpages = 1 where relnamespace = 'pg_catalog'::regnamespace and relkind in ('r', 'i')",
};

const listRelations = (session) =>
  planRelations(session, { major: HOST_MAJOR, deep: true, shared: true, drifted: new Set() });

/** The server is asked once for each batch, so one that read the whole catalog would take quadratic time. */
async function askForCoverage(session, { tables }) {
  const probes = tables.flatMap((table) =>
    coverageProbes(table, { coverage: table.indexes.map((index) => ({ index, rows: 0, digest: 0 })) }),
  );
  for (const batch of probeBatches(probes)) await session.catalog(batch.probes[0].method.query(batch.probes, NO_TOOLS));
}

const QUERIES = {
  relations: listRelations,
  definitions: (session) => readDefinitions(session, true),
  "stand-ins": (session) => addStandIns(session, "unused"),
  coverage: askForCoverage,
  sequences: planSequences,
  constraints: planConstraints,
  collations: (session) => findDrift(session, HOST_MAJOR),
  census: listTables,
  "indexes and constraints": listIndexesAndConstraints,
  "rows held": (session) => session.query("select from event").then(() => rowsHeld(session)),
  "a table by name": (session) => findTable(session, "t1.sale"),
  "the nearest name": (session) => noSuchTable(session, "t1.sael"),
  init: readSchema,
  "incident names": readRelations,
  shapes: (session, { oids }) => readShapes(session, `c.oid = any('{${oids}}')`),
  storage: (session, { eventShape }) => readStorage(session, eventShape),
  rules: (session, { staged }) => readRules(session, staged, [], []),
  "trigger prints": (session, { oids }) => readTriggerPrints(session, oids),
  "new triggers": (session, { eventShape }) => readActiveTriggers(session, [eventShape]),
  "held triggers": (session, { staged }) => describeTriggers(session, staged),
  "definitions that a patch relies on": (session, { eventShape }) => refuseChangedDefinitions(session, [eventShape]),
  "unsupported tables": (session, { eventShape }) => findUnsupported(session, [eventShape], []),
  derivations: (session, { staged }) =>
    findDerivations(
      session,
      staged.map((each) => ({ ...each, names: [], fields: [] })),
    ),
  references: (session, { oids }) => readReferences(session, oids),
  family: (session, { event }) => readFamily(session, [event]),
  prerequisites: (session, { family }) => readPrerequisites(session, family),
  dependants: (session, { family }) => readDependants(session, family),
  extensions: (session, { oids }) => leaveExtensions(session, oids),
  parents: (session, { family }) => detachFromParents(session, family),
};

function rowsVisited({ Plans = [], ...node }) {
  const rows = node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0) + (node["Rows Removed by Join Filter"] ?? 0);
  return Plans.reduce((sum, plan) => sum + rowsVisited(plan), Math.max(rows, 1) * node["Actual Loops"]);
}

function inSession(database, work) {
  const { lab, port, user } = cluster.live;
  const sandbox = {
    async connect() {
      const socket = connect(lab.path(`.s.PGSQL.${port}`));
      await once(socket, "connect");
      return socket;
    },
  };
  return withScope(async (scope) => {
    const options = { signal: new AbortController().signal, writable: true };
    return work(await SqlSession.open(scope, { sandbox, port, user, major: HOST_MAJOR }, database, options));
  });
}

/** How many rows the server says that each statement of QUERIES visited. */
function measure(database, statistics) {
  return inSession(database, async (session) => {
    const { event, plan } = await session.one("select 'event'::regclass::oid as event, 'plan'::regclass::oid as plan");
    const family = await readFamily(session, [event, plan]);
    const shapes = await readShapes(session, `c.oid in (${event}, ${plan})`);
    const staged = shapes.map((table) => ({ table, newTriggers: [] }));
    const eventShape = shapes.find(({ oid }) => oid === event);
    const { tables } = await listRelations(session);
    const subject = { tables, event, eventShape, family, staged, oids: family.map(({ oid }) => oid) };
    // These catalogs are small enough for a scan to beat an index, which that of a large one never does.
    await session.client.query(`${statistics}; set seq_page_cost = 20; load 'auto_explain';
      set auto_explain.log_level = notice; set auto_explain.log_format = json; set auto_explain.log_analyze = on;
      set auto_explain.log_timing = off; set auto_explain.log_min_duration = 0`);
    let plans = [];
    session.client.on("notice", ({ message }) => plans.push(JSON.parse(message.slice(message.indexOf("{"))).Plan));
    const visited = {};
    for (const [name, query] of Object.entries(QUERIES)) {
      plans = [];
      await query(session, subject);
      expect(plans, name).not.toEqual([]);
      if (query === askForCoverage) visited[name] = plans.reduce((sum, plan) => sum + rowsVisited(plan), 0);
      else for (const [n, plan] of plans.entries()) visited[`${name}, statement ${n + 1}`] = rowsVisited(plan);
    }
    return visited;
  });
}

describe("catalog queries", () => {
  test.each(Object.keys(STATISTICS))("grow no faster than the catalog, with statistics %s", async (kind) => {
    const [few, many] = [await measure("few", STATISTICS[kind]), await measure("many", STATISTICS[kind])];
    const steep = Object.keys(few).filter((name) => many[name] > 1.5 * GROWTH * few[name]);
    expect(steep.map((name) => `${name}: ${few[name]} rows, then ${many[name]}`)).toEqual([]);
  });
});

test("the sequence check holds few locks at a time and keeps none, since the server has room for only thousands", () =>
  inSession("many", async (session) => {
    const locks = async () =>
      Number(
        (await session.one("select count(*) from pg_locks where pid = pg_backend_pid() and relation >= 16384")).count,
      );
    const { probes } = await planSequences(session);
    expect(probes.length).toBeGreaterThan(3 * FEW * GROWTH);
    await session.query("savepoint ready");
    // The first two are the plain table's and the partitioned one's.
    const [{ method }] = probes;
    await session.query(method.query(probes.slice(0, 2)));
    expect(await locks()).toBeLessThan(10);
    await session.query("rollback to ready");
    expect(await locks()).toBe(0);
  }));
