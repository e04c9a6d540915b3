import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "csv-parse/sync";

/** Each step of `history` is a transaction, and the bad ones begin with "!". */
export async function salvaged(lab, schema, history, keys = {}, { flags = [], conf = "" } = {}) {
  const live = await lab.cluster({ conf });
  await live.sql(schema);
  await live.backup("monday", [], { settle: false });
  const xids = [];
  for (const sql of history) {
    const xid = await live.commit(sql.replace(/^!/, ""));
    if (sql.startsWith("!")) xids.push(xid);
  }
  await live.step();
  const outcome = await lab.call(["salvage", await lab.drill(keys), "--xid", ...xids, ...flags]);
  const limits = Object.fromEntries(outcome.report.assumptions.map(({ id, text }) => [id, text]));
  const read = (name) => readFile(join(outcome.out, name), "utf8");
  const rowsOf = (table) => live.sql(`select string_agg(t::text, ' ' order by t::text) from ${table} t`);
  const listed = async () =>
    parse(await read("conflicts.csv"), { columns: true, bom: true }).map(
      ({ table, key, reason }) => `${table} ${key}: ${reason}`,
    );
  const refusals = Object.fromEntries(
    outcome.report.salvage?.tables.map(({ table, refused }) => [table, refused]) ?? [],
  );
  return {
    ...outcome,
    xids,
    listed,
    refusals,
    live,
    limits,
    read,
    rowsOf,
    apply: async (name) => live.sql(await read(name)),
  };
}

export const trigger = (name, when, table, body) =>
  `create function ${name}() returns trigger language plpgsql as $$begin ${body}; end$$;
  create trigger ${name} ${when} on ${table} for each row execute function ${name}()`;
