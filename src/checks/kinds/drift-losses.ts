import { nameMatcher } from "../../core/name-patterns.ts";
import { count } from "../../core/units.ts";
import { type CountedTable, INDEX_KINDS, type IndexOrConstraint } from "../../result/census.ts";
import type { SpecOf } from "../../spec/checks.ts";

type DriftSpec = SpecOf<"drift">;

/** An estimate from the last pass may be too high by about this share. */
const SAMPLING_SLACK = 0.1;

export interface Loss {
  text: string;
  /** The same on each night that it is found, though the rows may number otherwise. */
  id: string;
}

export function keyOf({ database, name }: Pick<CountedTable, "database" | "name">): string {
  return `${database}\0${name}`;
}

export function hasShrunk(was: CountedTable | undefined, is: CountedTable, { maxLoss }: DriftSpec): boolean {
  if (!was?.rows || is.rows === null) return false;
  return (was.rows - is.rows) / was.rows > maxLoss + (was.isSampled ? SAMPLING_SLACK * (1 - maxLoss) : 0);
}

/** What goes along with a table or a column is not named again, nor at all if that is ignored. */
export function lossesBetween(
  before: CountedTable[],
  after: CountedTable[],
  spec: DriftSpec,
  queues: string[],
): Loss[] {
  const then = new Set(before.map(keyOf));
  const now = new Map(after.map((table) => [keyOf(table), table]));
  const isIgnored = nameMatcher(spec.ignore);
  const isQueue = nameMatcher(queues);
  const gone = (what: string): Loss => ({ text: `${what} is gone`, id: what });
  return before.flatMap((was) => {
    const { name, database } = was;
    const is = now.get(keyOf(was));
    if (isIgnored(name) || database !== (spec.database ?? database)) return [];
    const table = `${name} in ${database}`;
    if (!is) return [gone(`the table ${table}`)];
    const watched = was.columns.filter((column) => !isIgnored(`${name}.${column}`));
    const staying = watched.filter((column) => is.columns.includes(column));
    const nullable = staying.filter((column) => was.notNull?.includes(column) && !is.notNull?.includes(column));
    const hasLostParent = ({ references = name }: IndexOrConstraint): boolean =>
      then.has(keyOf({ database, name: references })) && !now.has(keyOf({ database, name: references }));
    const schema = name.slice(0, name.indexOf("."));
    const unguarded = (was.indexesAndConstraints ?? [])
      .filter((old) => !is.indexesAndConstraints?.some((each) => standsIn(each, old)))
      .filter((old) => old.columns.every((column) => is.columns.includes(column)) && !hasLostParent(old))
      .filter((old) => !isIgnored(`${schema}.${old.name}`) && !isIgnored(`${name}.${old.name}`));
    const from = (): string => `${was.isSampled ? "about " : ""}${was.rows?.toLocaleString("en-US")}`;
    return [
      ...watched
        .filter((column) => !staying.includes(column))
        .map((column) => gone(`the column ${column} of ${table}`)),
      ...(hasShrunk(was, is, spec) && !isQueue(name)
        ? [{ text: `${table} went from ${from()} to ${count(is.rows ?? 0, "row")}`, id: `rows of ${table}` }]
        : []),
      ...unguarded.map((old) => gone(`the ${old.kind} ${old.name} of ${table}`)),
      ...nullable.map((column) => gone(`NOT NULL on the column ${column} of ${table}`)),
    ];
  });
}

/** It is the old one, or that under a new name, or one that promises more of the same columns. */
function standsIn(candidate: IndexOrConstraint, old: IndexOrConstraint): boolean {
  const strengthOf = ({ kind }: IndexOrConstraint): number => (INDEX_KINDS as readonly string[]).indexOf(kind);
  const isAsStrong = candidate.kind === old.kind || (strengthOf(old) >= 0 && strengthOf(candidate) > strengthOf(old));
  return (
    isAsStrong &&
    (candidate.name === old.name || candidate.details === old.details) &&
    candidate.references === old.references &&
    candidate.columns.join("\0") === old.columns.join("\0")
  );
}
