import { CATALOG, FIRST_USER_OID } from "../../postgres/catalog/on-disk.ts";
import { LARGE_OBJECT_OIDS } from "./kept-files.ts";
import type { StoredCatalog } from "./stored-catalog.ts";

/** With more, only the sequences that are named after a wanted table are restored. */
const FEW_SEQUENCES = 1000;
/** Extensions that read tables of their own whenever another table is read, or its jobs are listed. */
const EXTENSION_SCHEMAS = /^(cron|_timescaledb_(catalog|config|cache))$/;

/** The files of a database's catalogs, as far as those at hand tell. */
export function catalogFiles({ mapped, relations }: StoredCatalog): number[] {
  const own = relations.filter(({ oid }) => oid < FIRST_USER_OID && !LARGE_OBJECT_OIDS.includes(oid));
  return [...mapped.values(), ...own.map(({ file }) => file)];
}

/** The files that the selection probably needs in one database. Replay may change that, so it is checked afterwards. */
export async function guessFiles(
  catalog: StoredCatalog,
  names: ReadonlySet<string>,
  ids: ReadonlySet<number>,
): Promise<number[]> {
  const { relations } = catalog;
  const schemas = new Map(await catalog.names(CATALOG.namespace));
  const ofExtensions = relations.filter(({ namespace }) => EXTENSION_SCHEMAS.test(schemas.get(namespace) ?? ""));
  if (names.size + ids.size + ofExtensions.length === 0) return [];
  const inPublic = new Set(
    relations.filter(({ namespace }) => schemas.get(namespace) === "public").map(({ name }) => name),
  );
  const named = relations.filter(({ name, namespace }) => {
    const schema = schemas.get(namespace) ?? "";
    return names.has(`${schema}.${name}`) || (names.has(name) && (schema === "public" || !inPublic.has(name)));
  });
  const filed = new Set(relations.filter(({ file }) => ids.has(file)).map(({ oid }) => oid));
  const written = relations.filter(({ oid, toast }) => ids.has(oid) || filed.has(oid) || filed.has(toast));
  const wanted = new Set(written.map(({ oid }) => oid));
  const parents = await catalog.pairs(CATALOG.inherits);
  const children = parents.map(reversed);
  addAll(wanted, [...parents, ...children]);
  // A partition takes its numbers from its table's sequence.
  const family = relations.filter(({ oid }) => wanted.has(oid));
  const keys = await catalog.foreignKeys();
  for (const [, other] of [...keys, ...keys.map(reversed)].filter(([table]) => wanted.has(table))) wanted.add(other);
  for (const { oid } of named) wanted.add(oid);
  const sequences = relations.filter(({ kind }) => kind === "S");
  const stems = [...new Set([...named, ...family].map(({ name }) => name.slice(0, 20)))];
  for (const { oid, name } of sequences)
    if (sequences.length <= FEW_SEQUENCES || stems.some((stem) => name.startsWith(stem))) wanted.add(oid);
  for (const { oid } of ofExtensions) wanted.add(oid);
  const indexes = (await catalog.pairs(CATALOG.index)).map(reversed);
  addAll(wanted, [...children, ...indexes, ...relations.map(({ oid, toast }): [number, number] => [oid, toast])]);
  return relations.filter(({ oid }) => wanted.has(oid)).map(({ file }) => file);
}

function reversed([one, other]: [number, number]): [number, number] {
  return [other, one];
}

/** Adds whatever the edges lead to. */
function addAll(found: Set<number>, edges: readonly [from: number, to: number][]): void {
  const next = new Map<number, number[]>();
  for (const [from, to] of edges) next.get(from)?.push(to) ?? next.set(from, [to]);
  for (const each of found) for (const to of next.get(each) ?? []) found.add(to);
}
