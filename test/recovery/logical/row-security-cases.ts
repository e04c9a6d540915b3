import type { Random } from "../../support/random.ts";

/** Who may run the dump job. `crew` is a member of `alice`, and `staff` of `reader`. */
export const ROLES = `
  create role alice login; create role bob login; create role crew login in role alice;
  create role reader login; create role staff login in role reader; create role robot login bypassrls;`;
export const PLAIN_ROLES = ["alice", "bob", "crew", "reader", "staff"];

const COLUMNS = `id int, tenant int, other int8, who name, uid uuid, state varchar(9), mood s.mood, price numeric,
  open bool, gone timestamptz, "a = b) OR ({" text, doc jsonb, twice int generated always as (tenant * 2) stored`;

/** `lying` and `moving` are what a proof must not be misled by. */
const PRELUDE = `
  create schema s; grant usage on schema s to public;
  create type s.mood as enum ('calm', 'cross');
  create table s.member as select 'reader'::name as who, g as tenant from generate_series(1, 2) g;
  create function s.tenant() returns int stable language sql as $$ select current_setting('app.tenant')::int $$;
  create function s.uid() returns uuid stable language sql as $$ select md5(current_setting('app.tenant'))::uuid $$;
  create function s.is_admin() returns bool stable language sql as $$ select current_setting('app.admin')::bool $$;
  create function s.undeclared() returns int language sql as $$ select current_setting('app.tenant')::int $$;
  create function s.lying(int) returns bool immutable language plpgsql as
    $$ begin return $1 <> coalesce(current_setting('app.tenant', true)::int, $1); end $$;
  create function s.moving() returns int language sql as
    $$ select set_config('app.turn', (current_setting('app.turn')::int % 3 + 1)::text, false)::int $$;`;

const CONDITIONS = [
  ...["true", "false", "null", "open", "not open", "gone is null", "state = 'live'", "state in ('live', 'it''s (')"],
  ...["mood = 'calm'", "price > 1", "tenant <> 2", "tenant = other", `"a = b) OR ({" = 'x = y OR ('`, "twice < 5"],
  ...["tenant = current_setting('app.tenant')::int", "tenant::text = current_setting('app.tenant')"],
  ...["s.tenant() = tenant", "other = s.tenant()", "tenant = (select s.undeclared())", "tenant = s.tenant() + 1"],
  ...["who = current_user", "who::text = session_user", "uid = s.uid()", "uid = (select s.uid())"],
  ...["doc ->> 'tenant' = current_setting('app.tenant')", "price = s.tenant()", "coalesce(tenant, 1) = s.tenant()"],
  ...["s.is_admin()", "(select s.is_admin())", "current_user in (select who from s.member)"],
  ...["tenant = s.undeclared()", "s.lying(tenant)", "tenant = s.moving()", "s.moving() < 3"],
  ...["s.moving() > 0 and tenant = current_setting('app.turn')::int", "tenant >= s.tenant()", "tenant <> s.tenant()"],
  ...["tenant in (select m.tenant from s.member m where m.who = current_user)", "not (tenant = s.tenant())"],
  ...["tenant = (select max(m.tenant) from s.member m where m.tenant <= other)", "tenant = any(array[s.tenant(), 3])"],
  ...["exists (select from (select other as o) x where o = s.tenant())", "tenant = least(other, s.tenant())"],
  ...["state < 'M'", "gone < now()", "case when open then tenant = 1 and other = 1 else tenant = s.tenant() end"],
  ...[
    "tenant is not distinct from s.tenant()",
    "state ~ '^[0-9]$' and state::int = s.tenant()",
    "(ctid::text::point)[1] > 1",
  ],
];

function conditionOf(random: Random, depth = 0): string {
  if (depth > 1 || random.chance(0.65)) return random.pick(CONDITIONS);
  const parts = Array.from({ length: random.between(2, 3) }, () => `(${conditionOf(random, depth + 1)})`);
  return parts.join(random.pick([" and ", " or "]));
}

function rowOf(random: Random, id: number): string {
  const orNull = (value: string | number) => (random.chance(0.04) ? "null" : value);
  const tenant = random.between(1, 3);
  const values = [
    tenant,
    random.between(1, 3),
    `'${random.pick(PLAIN_ROLES)}'`,
    `md5('${random.between(1, 3)}')::uuid`,
    random.pick(["'live'", "'live'", "'Draft'", "'it''s ('", "'1'"]),
    random.pick(["'calm'", "'cross'"]),
    random.pick(["1", "1.0", "1.00", "2"]),
    random.pick(["true", "false"]),
    random.pick(["null", "null", "'2020-01-01'", "'2999-01-01'"]),
    random.pick(["'x = y OR ('", "'z'"]),
    `'{"tenant": ${tenant}}'`,
  ];
  return `(${id}, ${values.map(orNull)})`;
}

function tableOf(random: Random, name: string): string[] {
  const rows = Array.from({ length: random.pick([0, 2, 5, 12, 12, 30]) }, (_, id) => rowOf(random, id));
  const policies = Array.from({ length: random.pick([0, 1, 1, 1, 1, 2, 2, 3, 4]) }, (_, n) => {
    const kind = random.weighted({ permissive: 4, restrictive: 1 });
    const command = random.weighted({ all: 5, select: 5, update: 1 });
    const roles = random.pick(["public", "public", "public", "reader", "staff", "reader, bob", "alice"]);
    const clause = command === "all" && random.chance(0.1) ? "with check" : "using";
    return `create policy p${n} on ${name} as ${kind} for ${command} to ${roles} ${clause} (${conditionOf(random)})`;
  });
  return [
    `create table ${name} (${COLUMNS})`,
    ...(rows.length > 0 ? [`insert into ${name} values ${rows}`] : []),
    `alter table ${name} owner to ${random.weighted({ alice: 4, bob: 1, postgres: 1 })}, enable row level security`,
    ...(random.chance(0.25) ? [`alter table ${name} force row level security`] : []),
    ...policies,
  ];
}

/** The schema `s`, with some protected tables. */
export function schemaOf(random: Random): { tables: string[]; sql: string } {
  const tables = Array.from({ length: random.between(1, 4) }, (_, n) => `s.t${n}`);
  const statements = tables.flatMap((name) => tableOf(random, name));
  return { tables, sql: `${PRELUDE}\n${statements.join(";\n")};\ngrant select on all tables in schema s to public;` };
}

/** As PGOPTIONS. */
export function settingsOf(random: Random): string {
  return `-c app.tenant=${random.between(1, 3)} -c app.admin=${random.chance(0.3)} -c app.turn=${random.between(1, 3)}`;
}
