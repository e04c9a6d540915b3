import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Lab } from "../support/lab-folder.ts";
import { runAsOwner } from "../support/programs.ts";
import { copyWithDamage } from "./damage.ts";
import { drawCase } from "./draw.ts";
import { checkServer, drill, proveWindow } from "./drill.ts";
import { playHistory } from "./history.ts";
import { judge } from "./judge.ts";
import { interrogate } from "./oracle.ts";
import { ServerEnded, StockServer } from "./server.ts";

/** Plays a history, and lends `work` a function that runs the case of a seed on it. */
export async function withHistory(seed, work) {
  const lab = await Lab.create();
  try {
    const history = await playHistory(lab, seed);
    const answered = {};
    const healthyAt = (at) => (answered[at] ??= askHealthy(history, at, lab.path(at)));
    // The drills run in this process, and their history must not join the user's.
    process.env.XDG_STATE_HOME = lab.path("state");
    return await work((each) => runCase(history, healthyAt, drawCase(each, history), lab.path(`case-${each}`)));
  } finally {
    await lab.close();
  }
}

async function askHealthy(history, at, dataDir) {
  const heard = await onCopy(history, { stop: { kind: "name", at } }, dataDir, interrogate);
  const [contradiction] = heard.contradictions;
  if (contradiction) throw new Error(`The oracle doubts the healthy history ${history.seed}: ${contradiction.text}`);
  return heard;
}

async function onCopy(history, { damage, stop }, dataDir, work) {
  await copyWithDamage(history, damage, dataDir);
  const server = await StockServer.recovering(dataDir, history.wal, stop);
  try {
    await server.start();
    return await work(server);
  } finally {
    await server.stop("SIGQUIT");
    if (!process.env.KEEP_LABS) await rm(dataDir, { recursive: true });
  }
}

async function runCase(history, healthyAt, drawn, folder) {
  const { seed, damage, stop } = drawn;
  const result = { ...drawn, hasChecksums: history.hasChecksums, contradictions: [], said: "" };
  let named = "";
  const uncompared = () => named;
  const noted = (integrity, { verdict, said, assumptions }) => {
    named = assumptions.find(({ id }) => id === "uncompared-indexes")?.text ?? "";
    result.said = `${integrity}: ${verdict} ${said}`;
    return verdict;
  };
  const onServer = (server) => ({
    // Some are read as in a container whose files the runner cannot see.
    check: async (integrity) => noted(integrity, await checkServer(server, integrity, { isHidden: seed % 5 === 0 })),
    uncompared,
    async compare() {
      const losses = await withBackups(history, drawn, `${folder}-window`, { earlier: true }, proveWindow);
      result.said += `; window: ${losses.map(({ message }) => message).join(" ") || "no loss"}`;
      return losses.some(({ code }) => code === "backups-disagree");
    },
    async ask() {
      const heard = await interrogate(server);
      result.contradictions = heard.contradictions;
      if (server.hasCrashed) await server.restart();
      return heard;
    },
  });
  const unrecoverable = {
    check: async (integrity) => noted(integrity, await withBackups(history, drawn, `${folder}-drill`, {}, drill)),
    uncompared,
    ask: async () => ({ contradictions: [{ about: "rows", text: "stock PostgreSQL cannot recover it" }] }),
  };
  const outcome = await onCopy(history, drawn, folder, (server) =>
    judge(damage, onServer(server), () => healthyAt(stop.at)),
  ).catch((error) => (error instanceof ServerEnded ? judge(damage, unrecoverable) : Promise.reject(error)));
  return { ...result, outcome };
}

/** Lends `work` a folder whose `backups` has the damaged backup, and perhaps the one before it. */
async function withBackups(history, { damage, stop }, folder, { earlier = false }, work) {
  await runAsOwner(["mkdir", "-p", join(folder, "backups")]);
  await copyWithDamage(history, damage, join(folder, "backups/later"));
  if (earlier) await runAsOwner(["cp", "-al", history.earlier, join(folder, "backups/earlier")]);
  const outcome = await work(folder, history.wal, stop);
  await rm(folder, { recursive: true });
  return outcome;
}
