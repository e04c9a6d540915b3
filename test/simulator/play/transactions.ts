import { segmentAt } from "./server.ts";

const NEXT_XID = "select pg_snapshot_xmax(pg_current_snapshot())";

/** Notes where the record that was just written ends. */
export async function locate(record, server) {
  record.endsAt = await server.position();
  record.segment = segmentAt(record.endsAt - 1);
}

export async function commit(_site, { record }, server) {
  if (record.creates) {
    record.xid = await server.value(NEXT_XID);
    await server.row(`create database ${record.creates} strategy file_copy`);
  } else {
    const insert = `insert into ledger values (${record.id})`;
    const [xid, position] = await server.row(`${insert}; select txid_current(), pg_current_wal_insert_lsn() - '0/0'`);
    Object.assign(record, { xid, startsAt: Number(position) });
  }
  await locate(record, server);
}

/** DROP DATABASE waits for a checkpoint after it has marked the database invalid, so a paused checkpointer holds it. */
async function beginDrop(server, client, name) {
  const checkpointer = await server.value("select pid from pg_stat_activity where backend_type = 'checkpointer'");
  process.kill(checkpointer, "SIGSTOP");
  const dropping = Promise.allSettled([client.query(`drop database ${name}`)]);
  const waiting = "select count(*) > 0 from pg_stat_activity where wait_event = 'CheckpointStart'";
  await server.waitUntil(() => server.value(waiting), "DROP DATABASE to ask for its checkpoint");
  return async () => {
    process.kill(checkpointer, "SIGCONT");
    const [{ status, reason }] = await dropping;
    if (status === "rejected") throw reason;
  };
}

async function beginInsert(client, id) {
  await client.query(`begin; insert into ledger values (${id})`);
  return () => client.query("commit");
}

/** Starts a transaction on a connection of its own. */
export async function begin(_site, { record }, server) {
  record.xid = await server.value(NEXT_XID);
  const client = await server.connect();
  const end = await (record.drops ? beginDrop(server, client, record.drops) : beginInsert(client, record.id));
  server.openTransaction = { client, end };
}

export async function finish(_site, { record }, server) {
  const { client, end } = server.openTransaction;
  record.startsAt = await server.position();
  await end();
  await locate(record, server);
  await client.end();
}
