import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { stringify } from "yaml";
import { UsageError } from "../../core/errors.ts";
import { shellJoin } from "../../core/shell.ts";
import { listOf } from "../../report/words.ts";
import { packagesFor } from "../../sources/registry.ts";
import { cronExpression } from "./cadence.ts";
import {
  addressOfStores,
  adviceOnLedger,
  keyFileVariables,
  neededVariables,
  type Schedule,
  type ScheduledJob,
  windowOf,
} from "./job.ts";

/** Leaves two thirds of a hosted runner's time for the targets, and for the steps that end after the budget. */
const LONGEST_BUDGET_MS = 2 * 3_600_000;

/** One workflow, with a job for each drill so that one failure does not stop the rest. */
export function githubSchedule(jobs: ScheduledJob[]): Schedule {
  const times = [...new Set(jobs.map(({ cadence }) => cronExpression(cadence)))];
  const workflow = {
    name: "Restore drills",
    on: { schedule: times.map((cron) => ({ cron })), workflow_dispatch: {} },
    permissions: { contents: "read" },
    jobs: Object.fromEntries(jobs.map((job) => [job.id, workflowJob(job, times.length > 1)])),
  };
  const secrets = [...new Set(jobs.flatMap(secretsOf))];
  return {
    definitions: [
      { name: "pgrehearse.yml", text: stringify(workflow, { lineWidth: 0, aliasDuplicateObjects: false }) },
    ],
    advice: [
      "Put this in .github/workflows of a private repository whose package.json depends on pgrehearse.",
      ...(secrets.length > 0 ? [`Give the repository the secrets ${listOf(secrets)}.`] : []),
      ...jobs.flatMap((job) =>
        keyFileVariables(job).map((name) => `${job.id}: add a step that signs in to its bucket and sets ${name}.`),
      ),
      ...jobs
        .filter(({ written }) => (written.source as { type?: string }).type === "command")
        .map(({ id }) => `${id}: add a step that installs the programs which its source runs.`),
      ...jobs.flatMap(adviceOnWindow),
    ],
  };
}

function adviceOnWindow(job: ScheduledJob): string[] {
  const window = windowOf(job);
  const mayOverrun = window !== null && (window.budgetMs ?? Number.POSITIVE_INFINITY) > LONGEST_BUDGET_MS;
  const advice = [
    adviceOnLedger(job),
    mayOverrun &&
      "GitHub ends a job after 6 hours. If a drill takes over half an hour, set window.budget to 2h or less.",
  ];
  return advice.flatMap((line) => (line ? `${job.id}: ${line}` : []));
}

function workflowJob(job: ScheduledJob, ownTime: boolean): object {
  const address = Object.entries(addressOfStores(job)).filter(([, value]) => !value.includes("${{"));
  const env = Object.fromEntries([...address, ...secretsOf(job).map((name) => [name, `\${{ secrets.${name} }}`])]);
  const due = `github.event_name != 'schedule' || github.event.schedule == '${cronExpression(job.cadence)}'`;
  return {
    if: ownTime ? due : undefined,
    "runs-on": "ubuntu-latest",
    concurrency: job.id,
    steps: [
      { uses: "actions/checkout@v5", with: { "persist-credentials": false } },
      { uses: "actions/setup-node@v5", with: { "node-version": 22 } },
      { run: ["npm ci", ...installing(job)].join("\n") },
      {
        run: `node_modules/.bin/pgrehearse run ${shellJoin([pathInRepository(job.file.path)])} --out "$RUNNER_TEMP/report"`,
        env: Object.keys(env).length > 0 ? env : undefined,
      },
      {
        if: "always()",
        run: 'cat "$RUNNER_TEMP"/report/report.md "$RUNNER_TEMP"/report/*/*/report.md >> "$GITHUB_STEP_SUMMARY" 2>/dev/null || true',
      },
      { if: "always()", uses: "actions/upload-artifact@v4", with: { name: job.id, path: "${{ runner.temp }}/report" } },
    ],
  };
}

/** The runner has a container engine, so the sandbox needs nothing unless the drill asks for another. */
function installing({ written }: ScheduledJob): string[] {
  const { type } = (written.sandbox ?? {}) as { type?: string };
  const local = type === "namespace" ? ["postgresql", "bubblewrap"] : type === "landlock" ? ["postgresql"] : [];
  const packages = [...packagesFor(written.source as object), ...local, "zstd", "lz4"];
  return [
    "sudo apt-get update",
    `sudo apt-get install -y --no-install-recommends ${packages.join(" ")}`,
    ...(type === "namespace" ? ["sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"] : []),
  ];
}

/** The runner sets the others itself. */
function secretsOf(job: ScheduledJob): string[] {
  return neededVariables(job).filter((name) => !/^(GITHUB_|RUNNER_|HOME$|PATH$)/.test(name));
}

function pathInRepository(path: string): string {
  let root = dirname(path);
  while (root !== dirname(root) && !existsSync(join(root, ".git"))) root = dirname(root);
  const inside = relative(root === dirname(root) ? "." : root, path);
  if (inside.includes("${{")) throw new UsageError(`${path}: GitHub would read the \${{ in this path as an expression`);
  return `./${inside.startsWith("../") ? relative(dirname(path), path) : inside}`;
}
