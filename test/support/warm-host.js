// Runs the built command once for each message from warm-command.ts, as if it had been started for it.
import { once } from "node:events";
import { pathToFileURL } from "node:url";

const OUTPUTS = [process.stdout, process.stderr];
let calls = 0;

process.on("disconnect", () => process.exit());
process.on("message", async ({ argv, cwd, env, endMark }) => {
  process.argv = [process.execPath, ...argv];
  process.chdir(cwd);
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);

  // A call ends when a process would: once nothing is left to wait for.
  process.channel.unref();
  process.exitCode = undefined;
  let main;
  // The query has the entry point evaluated again, while what it imports stays loaded.
  void import(`${pathToFileURL(argv[0])}?${++calls}`).then((exported) => {
    main = exported;
  });
  await once(process, "beforeExit");
  // Node's own status for a program that is left waiting on nothing.
  if (!main) process.exit(13);
  process.channel.ref();

  // Or a later call would hide a secret that it had failed to recognise.
  main.forgetSecrets();
  for (const event of ["SIGINT", "SIGTERM", "SIGHUP", "uncaughtException"]) process.removeAllListeners(event);
  for (const output of OUTPUTS) output.removeAllListeners("error");
  process.chdir("/");
  const ending = { exitCode: process.exitCode ?? 0, memoryBytes: process.memoryUsage.rss() };
  for (const output of OUTPUTS) output.write(`${endMark}${JSON.stringify(ending)}\n`);
});
