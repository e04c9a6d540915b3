import { userInfo } from "node:os";
import { packageFile } from "../../core/package.ts";
import { shellJoin } from "../../core/shell.ts";
import { listOf } from "../../report/words.ts";
import { calendarEvent, cronExpression } from "./cadence.ts";
import { neededVariables, type Schedule, type ScheduledJob, type SchedulerFile } from "./job.ts";

const MAIN = packageFile("dist/cli/main.js");
/** Carried over, so that scheduled runs use the scratch disk and the history that runs by hand do. */
const PLACES = ["TMPDIR", "XDG_STATE_HOME"];

export function systemdSchedule(jobs: ScheduledJob[]): Schedule {
  const timers = jobs.map(({ id }) => `${id}.timer`).join(" ");
  return {
    definitions: jobs.flatMap((job) => [service(job), timer(job)]),
    advice: [
      `Put the units in /etc/systemd/system, then: systemctl daemon-reload && systemctl enable --now ${timers}`,
      ...jobs.flatMap(adviceOnVariables),
    ],
  };
}

export function cronSchedule(jobs: ScheduledJob[]): Schedule {
  return {
    definitions: [{ name: "pgrehearse.crontab", text: jobs.map(cronLine).join("") }],
    advice: [
      "Add this with `crontab -e`. Cron reads the times in this machine's zone.",
      ...jobs.flatMap(adviceOnVariables),
    ],
  };
}

function service(job: ScheduledJob): SchedulerFile {
  const lines = [
    "[Unit]",
    `Description=PostgreSQL restore drill ${job.id}`,
    "Wants=network-online.target",
    "After=network-online.target",
    "",
    "[Service]",
    "Type=oneshot",
    `User=${userInfo().username}`,
    ...places().map((assignment) => `Environment=${quoteForSystemd(assignment)}`),
    `EnvironmentFile=-${environmentFile(job)}`,
    `ExecStart=${commandOf(job)
      .map((word) => quoteForSystemd(word).replaceAll("$", "$$$$"))
      .join(" ")}`,
    "# Only the runner gets SIGTERM, so that it can write its report and stop the copy in order.",
    "KillMode=mixed",
  ];
  return { name: `${job.id}.service`, text: `${lines.join("\n")}\n` };
}

function timer(job: ScheduledJob): SchedulerFile {
  const lines = [
    "[Unit]",
    `Description=Schedule of ${job.id}`,
    "",
    "[Timer]",
    `OnCalendar=${calendarEvent(job.cadence)}`,
    "Persistent=true",
    "",
    "[Install]",
    "WantedBy=timers.target",
  ];
  return { name: `${job.id}.timer`, text: `${lines.join("\n")}\n` };
}

/** Cron mails whatever is printed, so the line prints only when the drill did not pass. */
function cronLine(job: ScheduledJob): string {
  const file = environmentFile(job);
  const command = shellJoin([...(places().length > 0 ? ["env", ...places()] : []), ...commandOf(job)])
    // Cron ends the command at a bare %. Each one here is inside quotes, which are closed round its escape.
    .replaceAll("%", "'\\%'");
  const run = `out=$(${command} 2>&1) || { status=$?; printf '\\%s\\n' "$out"; exit $status; }`;
  return `${cronExpression(job.cadence)} set -a; [ ! -e ${file} ] || . ${file}; ${run}\n`;
}

/** Absolute paths, since neither scheduler has the PATH of the shell that asked. */
function commandOf({ file }: ScheduledJob): string[] {
  return [process.execPath, MAIN, "run", file.path];
}

function places(): string[] {
  return PLACES.flatMap((name) => (/^\/\P{Cc}*$/u.test(process.env[name] ?? "") ? `${name}=${process.env[name]}` : []));
}

function environmentFile({ id }: ScheduledJob): string {
  return `/etc/pgrehearse/${id}.env`;
}

function adviceOnVariables(job: ScheduledJob): string[] {
  const names = neededVariables(job);
  return names.length > 0 ? [`Set ${listOf(names)} in ${environmentFile(job)}, a line of NAME='value' each.`] : [];
}

function quoteForSystemd(word: string): string {
  const escaped = word.replace(/["\\]/g, "\\$&").replaceAll("%", "%%");
  return /^[\w@=./-]+$/.test(word) ? word : `"${escaped}"`;
}
