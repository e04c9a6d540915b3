import pg from "pg";
import { dollarQuoted } from "../../postgres/exact-values.ts";
import { type Derivation, warnOfSkippedRows } from "./derived/derivations.ts";
import { independentGroups, type TableGroup } from "./independent-groups.ts";
import { onlyOnce, UNLESS_REPEATED } from "./receipt.ts";
import type { PatchRules } from "./rules.ts";
import { holdsKey, isOverruled, screenAgain, screenRules, writableFields } from "./screen.ts";
import { isWide, NUMBERS, type StagedTable } from "./stage.ts";
import { TRIGGER_VARIABLES, withoutTriggers } from "./triggers.ts";

const IN_RANGE = "n between pgrehearse_low and pgrehearse_high";
const BY_TRIGGER = "a newer trigger skips it, or changes its values";
const BY_CASCADE = "undoing its parent would cascade to it";

/** The blocks that decide which staged rows can be applied, and keep only those decisions. */
export function rehearsalBlocks(staged: readonly StagedTable[], rules: PatchRules): string[] {
  return independentGroups(staged, rules).map((group) => patchFunction(group, rules.derivations, false));
}

export function patchOpening(receipt: number): string {
  return `create temp table salvage_outcome (staged int, conflict text, rows bigint) on commit drop;
create index on salvage_outcome (staged);
${doBlock(`\nbegin\n  ${onlyOnce(receipt)}\nend`)}`;
}

/** `refusal` is from `refuseChangedDefinitions`. */
export function guardBlock(refusal: string): string {
  return doBlock(
    `\n#variable_conflict use_column\ndeclare\n  pgrehearse_reason text;\nbegin\n  ${UNLESS_REPEATED}\n  ${refusal}\nend`,
  );
}

/** The patch decides again, so that it respects whatever happened after the copy. */
export function patchBlock(group: TableGroup, { derivations }: PatchRules): string {
  return patchFunction(group, derivations, true);
}

export function patchEnding(staged: readonly StagedTable[], rules: PatchRules): string {
  return doBlock(`
declare
  pgrehearse_reason text;
begin
  ${UNLESS_REPEATED}
  for pgrehearse_reason in
    select coalesce('Rows skipped (' || conflict || ')', 'Rows repaired') || ': ' || sum(rows) from salvage_outcome group by conflict order by conflict
  loop
    raise notice '%', pgrehearse_reason;
  end loop;
${warnOfSkippedRows(rules.derivations, staged).join("\n")}
end`);
}

/** The one procedure that decides which staged rows can be applied, and applies them. Unless `isFinal`, it takes them back. */
function patchFunction(
  { tables: staged, rules }: TableGroup,
  derivations: readonly Derivation[],
  isFinal: boolean,
): string {
  const every = `(${staged.map(({ rows }) => `select n, conflict from ${rows}`).join(" union all ")}) every`;
  const tally = `  insert into salvage_outcome select n / ${NUMBERS}, conflict, count(*) from ${every} group by 1, 2;`;
  const [guard, ending] = isFinal ? [UNLESS_REPEATED, [...staged.flatMap(raiseSequences), tally]] : ["", []];
  const [triggersOff, triggersOn] = withoutTriggers(staged);
  // A newer trigger may also write a value that the patch has just put right, and so count a row twice.
  const firing = staged.filter(({ newTriggers }) => newTriggers.length > 0);
  const reached = firing.length > 0 ? derivations.filter(({ source }) => source.newTriggers.length > 0) : [];
  const written = new Set([...firing, ...reached.map(({ target }) => target)].map(({ index }) => index));
  const overruled = staged.filter(({ index }) => written.has(index));
  const patched = new Set(staged.map(({ table }) => table.oid));
  const cascading = rules.references.filter(
    ({ parent, onDelete, onUpdate }) => (onDelete ?? onUpdate) && patched.has(parent.table.oid),
  );
  const exposed = staged.filter(({ table }) => cascading.some(({ child }) => child.table.oid === table.oid));
  return doBlock(`
#variable_conflict use_column
declare
  pgrehearse_from bigint[]; pgrehearse_to bigint[]; pgrehearse_depth int; pgrehearse_low bigint; pgrehearse_high bigint;
  pgrehearse_refused bigint[]; pgrehearse_states text[]; pgrehearse_reasons text[];
  pgrehearse_reason text; pgrehearse_count bigint; pgrehearse_is_split bool;
  ${TRIGGER_VARIABLES}
begin
  ${guard}

  -- What triggers did during the damage is undone with the rest, so they must not act again. Keys are still enforced.
  ${triggersOff}

  -- Skip rows that are no longer as the damage left them.
${statements(staged.flatMap(screenAgain), "")}

  loop
    -- Skip rows that would break a foreign key or one of the drill's checks, until none would.
${statements(screenRules(staged, rules), "\ncontinue when found;", "    ")}

    -- Write all the rest at once. If PostgreSQL refuses, halve the set to find the rows at fault, undo, and start again.
    select array[min(n)], array[max(n)], 1, false, '{}', '{}', '{}'
    into pgrehearse_from, pgrehearse_to, pgrehearse_depth, pgrehearse_is_split, pgrehearse_refused, pgrehearse_states, pgrehearse_reasons from ${every};
    begin
      while pgrehearse_depth > 0 loop
        select min(n), max(n) into pgrehearse_low, pgrehearse_high from (${staged.map(endsOf).join("\n          union all ")}) ends;
        pgrehearse_depth := pgrehearse_depth - 1;
        continue when pgrehearse_low is null;
        begin
${statements([write(staged), ...overruled.map((each) => refuseOverruled(each, IN_RANGE, BY_TRIGGER))], "", "          ")}
        exception when integrity_constraint_violation or data_exception or plpgsql_error then
          if pgrehearse_low < pgrehearse_high then
            pgrehearse_from[pgrehearse_depth + 1] := (pgrehearse_low + pgrehearse_high) / 2 + 1;
            pgrehearse_to[pgrehearse_depth + 1] := pgrehearse_high;
            pgrehearse_from[pgrehearse_depth + 2] := pgrehearse_low;
            pgrehearse_to[pgrehearse_depth + 2] := (pgrehearse_low + pgrehearse_high) / 2;
            pgrehearse_depth := pgrehearse_depth + 2;
            pgrehearse_is_split := true;
          else
            get stacked diagnostics pgrehearse_reason = constraint_name;
            pgrehearse_refused := pgrehearse_refused || pgrehearse_low;
            pgrehearse_states := pgrehearse_states || sqlstate;
            pgrehearse_reasons := pgrehearse_reasons || coalesce('it would break constraint ' || nullif(pgrehearse_reason, ''),
              'the table refuses it (SQLSTATE ' || sqlstate || ')');
          end if;
        end;
      end loop;
      -- Rows that were written apart may have set off a cascade that the whole set would not have.
      if pgrehearse_is_split and pgrehearse_refused = '{}' then
${statements(
  exposed.map((each) => refuseOverruled(each, "true", BY_CASCADE)),
  "",
  "        ",
)}
      end if;
      ${isFinal ? "exit when pgrehearse_refused = '{}';\n      " : ""}raise sqlstate 'SV000';
    exception when sqlstate 'SV000' then
      exit when pgrehearse_refused = '{}';
    end;
    -- A row may have missed its parent only because the set was split, so other faults are dealt with first.
${statements(staged.map(markRefused), "", "    ")}
  end loop;

  ${triggersOn}
${ending.join("\n")}
end`);
}

function statements(list: readonly string[], after: string, indent = "  "): string {
  // Only the first line: the others may lie inside a string in a check's condition.
  return list.map((statement) => `${indent}${statement};${after.replace("\n", `\n${indent}`)}`).join("\n");
}

function endsOf({ rows }: StagedTable): string {
  return `select unnest(array[min(n), max(n)]) as n from ${rows}
          where conflict is null and n between pgrehearse_from[pgrehearse_depth] and pgrehearse_to[pgrehearse_depth]`;
}

function refuseOverruled(staged: StagedTable, among: string, reason: string): string {
  return `for pgrehearse_count in select n from ${staged.rows} s
            where conflict is null and ${among} and ${isOverruled(staged)}
          loop
            pgrehearse_refused := pgrehearse_refused || pgrehearse_count;
            pgrehearse_states := pgrehearse_states || '09000'::text;
            pgrehearse_reasons := pgrehearse_reasons || '${reason}'::text;
          end loop`;
}

function markRefused({ rows }: StagedTable): string {
  return `update ${rows} s set conflict = r.reason
      from unnest(pgrehearse_refused, pgrehearse_states, pgrehearse_reasons) r(n, state, reason)
      where s.n = r.n and (state <> '23503' or (select '23503' = all(pgrehearse_states)))`;
}

/**
 * One statement, so that foreign keys are checked once all rows are in, even those of a cycle. Its parts run as the
 * final select reads them: deletes from children up, then updates and inserts from parents down.
 */
function write(all: readonly StagedTable[]): string {
  const chosen = (undo: string): string =>
    `s.undo = '${undo}' and s.conflict is null and s.n between pgrehearse_low and pgrehearse_high`;
  const deletes = all
    .toReversed()
    .map(
      (staged) =>
        `delete from ${staged.table.own} t using ${staged.rows} s where ${chosen("delete")} and ${holdsKey(staged, "bad")}`,
    );
  const writes = all.flatMap((staged) => {
    const { table, rows } = staged;
    const fields = writableFields(staged);
    const source = isWide(staged) ? `${rows} s, unnest(array[s.good]) g` : `${rows} s`;
    const good = (sql: string): string => `${isWide(staged) ? "g" : "(s.good)"}.${sql}`;
    // A value that is right already keeps its place in TOAST.
    const value = (sql: string): string =>
      staged.isLarge
        ? `case when pg_catalog.record_image_eq(row(t.${sql}), row(g.${sql})) then t.${sql} else g.${sql} end`
        : good(sql);
    const settings = fields.filter(({ fixed }) => !fixed).map(({ sql }) => `${sql} = ${value(sql)}`);
    const update = `update ${table.own} t set ${settings.join(", ")} from ${source} where ${chosen("update")} and ${holdsKey(staged, "bad")}`;
    const insert = `insert into ${table.sql} (${fields.map(({ sql }) => sql).join(", ")}) overriding system value
              select ${fields.map(({ sql }) => good(sql)).join(", ")} from ${source} where ${chosen("insert")}`;
    return [...(settings.length > 0 ? [update] : []), insert];
  });
  const parts = [...deletes, ...writes];
  return `with ${parts.map((part, n) => `pgrehearse_${n} as (\n            ${part} returning 1)`).join(",\n          ")}
          select ${parts.map((_, n) => `(select count(*) from pgrehearse_${n})`).join(" + ")} into pgrehearse_count`;
}

/** After TRUNCATE … RESTART IDENTITY, a sequence would hand out the keys of the rows that came back. */
function raiseSequences({ fields, rows }: StagedTable): string[] {
  return fields.flatMap(({ sequence, sql, type }) => {
    if (!sequence || !/^(smallint|integer|bigint)$/.test(type)) return [];
    const name = `${pg.escapeLiteral(sequence)}::regclass`;
    return `  perform setval(seqrelid, top) from pg_sequence, (select max((good).${sql}) as top from ${rows} where conflict is null) r
    where seqrelid = ${name} and seqincrement > 0 and not seqcycle and top between seqmin and seqmax
      and top > coalesce(pg_sequence_last_value(seqrelid), (select last_value - 1 from ${sequence}));`;
  });
}

export function doBlock(body: string): string {
  return `do ${dollarQuoted(`${body}\n`, "salvage")};`;
}

/** A deferred constraint must refuse a row while it can still be skipped, and a plan for one row does not suit a million. */
export const PATCH_FUNCTION_SETTINGS = [
  "set constraints all immediate;",
  "set local plan_cache_mode = force_custom_plan;",
  "set local jit = off;",
];
