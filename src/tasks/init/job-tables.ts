import type { KnownTable } from "./schema.ts";

interface JobSystem {
  system: string;
  table: RegExp;
  /** Tell it from an application's own table of that name. */
  columns: RegExp[];
  /** The jobs that a worker would run, now or later. A running job is run again, since its worker is gone. */
  pending: string;
  /** A table beside it whose `job_id` names those that were given up on. */
  failures?: string;
}

const JOB_SYSTEMS: JobSystem[] = [
  {
    system: "delayed_job",
    table: /delayed_jobs$/,
    columns: [/^handler$/, /^failed_at$/],
    pending: "failed_at is null",
  },
  {
    system: "Oban",
    table: /^oban_jobs$/,
    columns: [/^state$/],
    pending: "state::text in ('available', 'scheduled', 'executing', 'retryable')",
  },
  {
    system: "Solid Queue",
    table: /^solid_queue_jobs$/,
    columns: [/^finished_at$/],
    pending: "finished_at is null",
    failures: "solid_queue_failed_executions",
  },
  {
    system: "pg-boss",
    table: /^job$/,
    columns: [/^state$/, /^(retry_?limit|start_?after|created_?on)$/],
    pending: "state::text in ('created', 'retry', 'active')",
  },
  {
    system: "graphile-worker",
    table: /^(_private_)?jobs$/,
    columns: [/^attempts$/, /^max_attempts$/, /^(task_id|task_identifier)$/],
    pending: "attempts < max_attempts",
  },
];

const QUEUED = /^(created_at|inserted_at|created_?on)$/;

function systemOf({ name, schema, columns }: KnownTable): JobSystem | undefined {
  const has = (pattern: RegExp): boolean => columns.some((column) => pattern.test(column.name));
  const found = JOB_SYSTEMS.find((each) => each.table.test(name) && each.columns.every(has));
  // So plain a name could be anybody's.
  return found?.system === "pg-boss" && !/boss/.test(schema) && !has(/^singleton_?key$/) ? undefined : found;
}

/** How to count the backlog, if this is the job table of a well-known library. */
export function jobQueueOf(
  table: KnownTable,
  all: readonly KnownTable[],
): { system: string; pending: string; since: string | undefined } | undefined {
  const found = systemOf(table);
  if (!found) return undefined;
  const failures = all.find(({ name, schema }) => name === found.failures && schema === table.schema);
  return {
    system: found.system,
    pending: failures ? `${found.pending} and id not in (select job_id from ${failures.sql})` : found.pending,
    since: table.columns.find(({ name }) => QUEUED.test(name))?.name,
  };
}

/** Its rows come and go as the library sees fit, so no rule of the application's is guessed from it. */
export function belongsToJobSystem(table: KnownTable): boolean {
  const isHelper = /^(oban|solid_queue)_/.test(table.name) || /^(pgboss|graphile_worker)$/.test(table.schema);
  return isHelper || systemOf(table) !== undefined;
}
