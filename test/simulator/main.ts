// `npm run test:simulator` plays fresh seeds; `npm run test:simulator -- FILE.json…` replays saved histories.
import { randomInt } from "node:crypto";
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { inParallel } from "../../src/core/parallel.ts";
import { wholeNumberFrom } from "../support/environment.ts";
import { askingProduction, drawHistory, withWindow } from "./history/history.ts";
import { createTemplate } from "./play/template.ts";
import { shrink } from "./shrink.ts";
import { simulate } from "./simulate.ts";
import { describeMismatch, Summary } from "./summary.ts";

const count = wholeNumberFrom("SIMULATOR_HISTORIES", 100);
const firstSeed = wholeNumberFrom("SIMULATOR_SEED", randomInt(1e9));
// A history spends most of its time waiting for whole seconds to pass.
const lanes = wholeNumberFrom("SIMULATOR_PARALLEL", 4 * availableParallelism());
const forEach = (items, work) => inParallel(items, lanes, new AbortController().signal, work);
const shrinkAtMost = wholeNumberFrom("SIMULATOR_SHRINK", 3);

async function chooseHistories(files) {
  if (files.length > 0)
    return Promise.all(files.map(async (name) => ({ name, history: JSON.parse(await readFile(name, "utf8")) })));
  console.log(`Seeds ${firstSeed} to ${firstSeed + count - 1}`);
  return Array.from({ length: count }, (_, at) => ({
    name: `seed ${firstSeed + at}`,
    history: drawHistory(firstSeed + at),
  }));
}

const histories = (await chooseHistories(process.argv.slice(2))).map(({ name, history: drawn }) => {
  const history = process.env.SIMULATOR_WINDOW ? withWindow(drawn) : drawn;
  return { name, history: process.env.SIMULATOR_PRODUCTION ? askingProduction(history) : history };
});
const summary = new Summary();
const failing = [];
const template = await createTemplate();

// Histories under way are left to end, because each stops its own servers and removes its own folder.
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort());

function playUnlessInterrupted(history) {
  interruption.signal.throwIfAborted();
  return simulate(history, template);
}

/** One broken history must not hide what the others find. It still fails the run. */
async function reportingErrors(name, work) {
  try {
    await work();
  } catch (error) {
    if (error === interruption.signal.reason) return;
    summary.count("mismatches", "simulator error");
    console.log(`${name}: simulator error: ${error.stack}`);
  }
}

async function examine({ name, history }) {
  const results = await playUnlessInterrupted(history);
  summary.add(history, results);
  const mismatches = results.filter(({ mismatch }) => mismatch);
  for (const result of mismatches) console.log(`${name}: ${describeMismatch(result)}`);
  if (mismatches.length > 0) failing.push({ name, history, result: mismatches[0] });
}

async function printSmallest({ name, history, result }) {
  const smallest = await shrink(history, result, playUnlessInterrupted);
  console.log(`\n${name}, shrunk: ${describeMismatch(smallest.result)}\n${JSON.stringify(smallest.history)}`);
}

try {
  await forEach(histories, (it) => reportingErrors(it.name, () => examine(it)));
  console.log(`\n${summary}`);
  await forEach(failing.slice(0, shrinkAtMost), (it) => reportingErrors(it.name, () => printSmallest(it)));
} finally {
  await template.remove();
}
process.exitCode = summary.clean && !interruption.signal.aborted ? 0 : 1;
