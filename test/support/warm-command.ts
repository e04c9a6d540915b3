import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const HOST = fileURLToPath(new URL("warm-host.js", import.meta.url));

/** Variables that Node or a library reads only once, so that a process can serve only calls which agree on them. */
const READ_ONCE =
  /^(NODE_|UV_|LD_|FAKETIME|SSL_|LC_|LANG|TZ$|HOME$|USER$|DOCKER_|AWS_(CONFIG|SHARED|PROFILE))|_PROXY$|COLOR/i;
const MOST_IDLE = 4;
/** Starting a program takes longer as its parent grows. */
const MOST_MEMORY_BYTES = 450 * 2 ** 20;
/** Or V8 collects the whole heap during most calls, and throws compiled code away between them. */
const KEEP_WARM = [
  "--initial-old-space-size=128",
  "--no-memory-reducer",
  "--no-flush-bytecode",
  "--single-threaded-gc",
];

const idle: WarmProcess[] = [];

/** Starts the built command in a process of its own, for tests that signal it or watch it. */
export function spawnCommand(args, options) {
  // A test's drill is over before V8's optimiser has paid for itself.
  return execa("node", ["--no-opt", CLI, ...args.map(String)], { reject: false, all: true, ...options });
}

/**
 * Runs the built command to its end, in a process that has run it before: loading and compiling are over half of a
 * small drill's cost. `COLD_COMMANDS=1`, `cold`, any of execa's other options, or a variable that is read only once
 * gives it a new process.
 */
export async function runCommand(args, { cwd, env = {}, cold = false, ...options }) {
  const isSpecial = Object.keys(options).length > 0 || Object.keys(env).some((name) => READ_ONCE.test(name));
  if (cold || isSpecial || process.env.COLD_COMMANDS)
    return spawnCommand(args, { cwd, env, stdin: "ignore", ...options });

  const variables = Object.entries({ ...process.env, ...env }).filter(([, value]) => value !== undefined);
  const kind = JSON.stringify(variables.filter(([name]) => READ_ONCE.test(name)).sort());
  const wholeEnv = Object.fromEntries(variables);
  const at = idle.findLastIndex((each) => each.kind === kind && each.child.connected);
  const warm = at < 0 ? new WarmProcess(kind, wholeEnv) : idle.splice(at, 1)[0];
  const { memoryBytes, ...outcome } = await warm.run({ argv: [CLI, ...args.map(String)], cwd, env: wholeEnv });
  if (memoryBytes < MOST_MEMORY_BYTES) idle.push(warm);
  else warm.child.kill();
  if (idle.length > MOST_IDLE) idle.shift().child.kill();
  return outcome;
}

/** Serves one call at a time, and ends with its parent. */
class WarmProcess {
  readonly child: ChildProcess;

  constructor(
    readonly kind: string,
    env,
  ) {
    this.child = fork(HOST, { env, execArgv: KEEP_WARM, stdio: ["ignore", "pipe", "pipe", "ipc"] });
    for (const stream of [this.child.stdout, this.child.stderr]) stream.setEncoding("utf8");
  }

  async run(call) {
    const { child } = this;
    const handles = [child, child.channel, child.stdout, child.stderr];
    for (const handle of handles) handle.ref();
    const endMark = randomUUID();
    const all = [];
    let onClose: (exitCode: number | null) => void;
    const closed = new Promise((resolve) => {
      onClose = (exitCode) => resolve({ exitCode: exitCode ?? undefined });
      child.once("close", onClose);
    });
    child.send({ ...call, endMark });
    const [stdout, stderr] = await Promise.all(
      [child.stdout, child.stderr].map((stream) => readCall(stream, endMark, all)),
    );
    const ending = stdout.ending ?? (await closed);
    child.off("close", onClose);
    for (const handle of handles) handle.unref();
    // As execa does.
    const trimmed = (text) => text.replace(/\r?\n$/, "");
    const printed = all.join("").replaceAll(markedEnding(endMark), "");
    return { ...ending, stdout: trimmed(stdout.text), stderr: trimmed(stderr.text), all: trimmed(printed) };
  }
}

const markedEnding = (endMark) => new RegExp(`${endMark}(.*)\n`, "g");

/** What one call printed. It has no `ending` if the process itself ended. */
function readCall(stream, endMark, all) {
  return new Promise((resolve) => {
    let text = "";
    const finish = (result) => {
      stream.off("data", onData).off("close", onClose);
      resolve(result);
    };
    const onClose = () => finish({ text });
    const onData = (chunk) => {
      text += chunk;
      all.push(chunk);
      const end = markedEnding(endMark).exec(text);
      if (end) finish({ text: text.slice(0, end.index), ending: JSON.parse(end[1]) });
    };
    stream.on("data", onData).on("close", onClose);
  });
}
