/** Ending a subtransaction costs PostgreSQL time for every table that the session has open, so tables share them. */
export const TABLES_IN_SUBTRANSACTION = 60;

/** The items in runs of at most `size`. */
export function* inRunsOf<Item>(size: number, items: readonly Item[]): Generator<Item[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}
