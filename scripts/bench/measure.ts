import { existsSync, readFileSync, statfsSync } from "node:fs";
import { mkdir, rmdir, writeFile } from "node:fs/promises";
import { execa } from "execa";

/** Seconds that all cores together have spent working, which on an otherwise idle machine is the contender's. */
function busySeconds() {
  const [user, nice, system, , , irq, softirq] = readFileSync("/proc/stat", "utf8").split(/\s+/).slice(1).map(Number);
  return (user + nice + system + irq + softirq) / 100;
}

function peakResidentBytes(pid) {
  try {
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) * 1024;
  } catch {
    return 0;
  }
}

const start = ({ argv: [program, ...args], env }, options = {}) =>
  execa(program, args, { env, stdin: "ignore", ...options });

/** Runs the contender in a control group with that memory limit, after emptying the page cache. Needs root. */
async function starve(contender, memoryBytes) {
  const v1 = existsSync("/sys/fs/cgroup/memory");
  const group = `/sys/fs/cgroup/${v1 ? "memory/" : ""}pgrehearse-bench`;
  await mkdir(group, { recursive: true });
  await writeFile(`${group}/${v1 ? "memory.limit_in_bytes" : "memory.max"}`, String(Math.round(memoryBytes)));
  await writeFile("/proc/sys/vm/drop_caches", "3");
  const argv = ["sh", "-c", `echo $$ >${group}/cgroup.procs && exec "$@"`, "sh", ...contender.argv];
  return { starved: { ...contender, argv }, release: () => rmdir(group).catch(() => {}) };
}

async function once(contender, { disk, memoryBytes }) {
  if (contender.before) await start(contender.before);
  await execa("sync");
  const { starved = contender, release } = memoryBytes ? await starve(contender, memoryBytes) : {};
  const free = () => statfsSync(disk).bavail * statfsSync(disk).bsize;
  const [freeBefore, busyBefore, began] = [free(), busySeconds(), performance.now()];
  const child = start(starved, { reject: !contender.mayFail });
  const peak = { residentBytes: 0, scratchBytes: 0 };
  const sampler = setInterval(() => {
    peak.residentBytes = Math.max(peak.residentBytes, peakResidentBytes(child.pid));
    peak.scratchBytes = Math.max(peak.scratchBytes, freeBefore - free());
  }, 100);
  await child.finally(() => clearInterval(sampler));
  const result = { seconds: (performance.now() - began) / 1000, cpuSeconds: busySeconds() - busyBefore, ...peak };
  if (contender.after) await start(contender.after);
  await release?.();
  return result;
}

const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

/** Runs the named contenders in turn, `rounds` times over, and returns each one's medians. */
export async function race(contenders, { rounds, ...conditions }) {
  const results = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 1; round <= rounds; round++) {
    for (const [name, contender] of Object.entries(contenders)) {
      results[name].push(await once(contender, conditions));
      console.error(`  ${name}, round ${round}: ${results[name].at(-1).seconds.toFixed(2)} s`);
    }
  }
  const medians = (runs) =>
    Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((run) => run[key]))]));
  return Object.fromEntries(Object.entries(results).map(([name, runs]) => [name, medians(runs)]));
}
