import { lossOf } from "../../postgres/lost-server.ts";
import { proveIsolation } from "../../sandbox/isolation.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { argvOf, asTexts } from "../../spec/program.ts";
import { CheckError, type CheckKind, NeedsPromotion } from "../check.ts";
import { KeptOutput, secretsAmong } from "../kept-output.ts";
import { FILES, killedByMachine, NOT_RUNNABLE, placeFiles, requireFiles } from "../user-program.ts";

export const command: CheckKind<SpecOf<"command">> = {
  validate: ({ name, files }) => requireFiles(`the check "${name}"`, files),

  async examine(spec, { server, database, scope, signal, run, companion = server.sandbox.companion }) {
    if (server.paused) throw new NeedsPromotion("A command cannot run against a paused copy.");
    const files = placeFiles(spec.files);
    const jail = await companion({ image: spec.image, files });
    scope.defer(() => jail.close());
    const isolation = await proveIsolation(jail);
    const { sockets } = server.sandbox.paths;
    const env = {
      PGHOST: sockets,
      PGPORT: `${server.port}`,
      PGUSER: server.user,
      PGDATABASE: database,
      DATABASE_URL: `postgresql://${encodeURIComponent(server.user)}@/${encodeURIComponent(database)}?host=${sockets}&port=${server.port}`,
      ...asTexts(spec.env),
    };
    const child = await jail.exec(argvOf(spec.run), { env, ...(files.length > 0 && { cwd: FILES }) });
    child.stdin.end();
    const output = new KeptOutput("command", spec, secretsAmong(spec.env));
    for (const stream of [child.stdout, child.stderr]) output.follow(stream);
    scope.defer(() => output.save(run.outDir));

    signal.throwIfAborted();
    const status = await new Promise<number>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      child.exited.then(resolve);
    });
    // Whatever the status: a script may well carry on without its server, and end with 0.
    const loss = await lossOf(server, database);
    if (loss) throw loss;
    const killed = killedByMachine(`The command of the check "${spec.name}"`, status);
    if (killed) throw killed;
    if (status === 0) return { examined: null, violations: 0, value: status, message: null, isolation };
    const { advice } = output;
    if (NOT_RUNNABLE.includes(status)) {
      throw new CheckError(`A program is missing or not executable in the sandbox (status ${status}); ${advice}.`);
    }
    const message = `Expected the command to exit with status 0, but it exited with status ${status}; ${advice}.`;
    return { examined: null, violations: 1, value: status, message };
  },
};
