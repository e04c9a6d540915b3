import type { SqlSession } from "../../../postgres/sql-session.ts";
import { asKeyValue, type ColumnDefinition } from "../shape.ts";
import type { KeyWatch } from "./watch.ts";

/** How an array of one element begins: one dimension, no nulls, the element's type, its length and its first index. */
function arrayHeader(elementType: number): string {
  const header = Buffer.alloc(20);
  for (const [at, word] of [1, 0, elementType, 1, 1].entries()) header.writeUInt32LE(word, 4 * at);
  return header.toString("hex");
}

/**
 * The WAL gives a key as bytes, but `1.0` is `1.00`, and to citext `Ann` is `ann`. This gives keys that their type calls
 * equal one spelling, in the tables of `load.ts`.
 */
export async function unifyEqualKeys(session: SqlSession, watches: readonly KeyWatch[]): Promise<void> {
  const readers = new StoredValueReaders(session);
  for (const { id, key, isRetyped, reference, column, isOldKey } of watches) {
    if (!key.some(({ hasVariants }) => hasVariants) || isRetyped) continue;
    const values: string[] = [];
    for (const [at, field] of key.entries()) {
      const hex = `nullif(split_part(key, ',', ${at + 1}), 'null')`;
      values.push(field.hasVariants ? asKeyValue(field, await readers.read(field, hex)) : hex);
    }
    await session.client.query(`
      with spelled as (
        select key from salvage_keys where watch = ${id}
        union select unnest(array[key, came_from]) from salvage_writes where watch = ${id}),
      variants as materialized (
        select * from (select key, min(key) over (partition by ${values.join(", ")}) as usual from spelled where key is not null) s
        where key <> usual),
      damaged as (update salvage_keys k set key = usual from variants v where watch = ${id} and v.key = k.key)
      update salvage_writes w set key = coalesce(v.usual, w.key), came_from = coalesce(f.usual, w.came_from)
      from (select ctid as place, key, came_from from salvage_writes where watch = ${id}) o
      left join variants v on v.key = o.key left join variants f on f.key = o.came_from
      where w.watch = ${id} and w.ctid = o.place and coalesce(v.usual, f.usual) is not null`);
    // A row that spells its key anew has not taken it from another.
    if (reference ?? column ?? isOldKey)
      await session.query(`delete from salvage_writes where watch = ${id} and key = came_from`);
  }
}

/** Makes values of stored bytes. `byteasend` returns its argument as it is, under whatever type it is declared with. */
class StoredValueReaders {
  private readonly byType = new Map<string, (hex: string) => string>();

  constructor(private readonly session: SqlSession) {}

  /** SQL for the value whose bytes `hex` gives. */
  async read({ baseType }: ColumnDefinition, hex: string): Promise<string> {
    const reader = this.byType.get(baseType) ?? (await this.create(baseType));
    this.byType.set(baseType, reader);
    return reader(hex);
  }

  /** Only a value of varying length can pass for bytes, so any other is wrapped in an array. */
  private async create(type: string): Promise<(hex: string) => string> {
    const { oid, varies } = await this.session.one<{ oid: number; varies: boolean }>(
      "select oid, typlen < 0 as varies from pg_catalog.pg_type where oid = $1::regtype",
      [type],
    );
    const name = `pg_temp.salvage_stored_${this.byType.size}`;
    await this.session.query(
      `create function ${name}(bytea) returns ${type}${varies ? "" : "[]"} language internal strict as 'byteasend'`,
    );
    return (hex) =>
      varies ? `${name}(decode(${hex}, 'hex'))` : `(${name}(decode('${arrayHeader(oid)}' || ${hex}, 'hex')))[1]`;
  }
}
