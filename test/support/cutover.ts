import { mkdir, writeFile } from "node:fs/promises";
import { execa } from "execa";
import { CLI } from "./warm-command.ts";

/** The commands of those steps of a report's cut-over list whose text matches. */
export function commandsOf(report, about = /./) {
  return report.cutover
    .map((step) => step.split("\n"))
    .flatMap(([text, ...commands]) => (about.test(text) ? commands : []));
}

/** Runs printed commands as a person would paste them. Any that fails throws. Returns what each printed. */
export async function paste(lab, commands, env = {}) {
  await mkdir(lab.path("bin"), { recursive: true });
  await writeFile(lab.path("bin/pgrehearse"), `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`, { mode: 0o755 });
  const PATH = `${lab.path("bin")}:/usr/sbin:/usr/bin:/sbin:/bin`;
  const printed = [];
  for (const command of commands) {
    const options = { cwd: "/", extendEnv: false, env: { PATH, TMPDIR: lab.scratch, ...env } };
    printed.push((await execa("sh", ["-c", command], options)).stdout);
  }
  return printed;
}
