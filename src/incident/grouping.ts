/** Ending a subtransaction costs PostgreSQL time for every table that the session has open, so tables share them. */
export const TABLES_IN_SUBTRANSACTION = 60;

/** The items in runs of at most `size`. */
export function* inRunsOf<Item>(size: number, items: readonly Item[]): Generator<Item[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

/** The items under each of their keys, in their order. */
export function groupBy<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => Iterable<Key>): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items)
    for (const key of new Set(keysOf(item))) groups.get(key)?.push(item) ?? groups.set(key, [item]);
  return groups;
}
