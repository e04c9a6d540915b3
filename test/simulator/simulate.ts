import { exitCodeOf, runDrill } from "./drill.ts";
import { buildModel } from "./history/history.ts";
import { findTarget, writeTarget } from "./history/targets.ts";
import { isRecovered } from "./oracle/outcomes.ts";
import { predict, UNKNOWN } from "./oracle/predict.ts";
import { play } from "./play/play.ts";
import { Site } from "./play/site.ts";

/** "false pass", "false alarm", "wrong code", or undefined if the outcome is one of those expected. */
export function mismatchOf(expected, actual) {
  const sameData = ({ contents, backup = actual.backup }) => contents === actual.contents && backup === actual.backup;
  if (expected.some((it) => it.code === actual.code && (!isRecovered(it) || sameData(it)))) return undefined;
  if (actual.code === "passed") return "false pass";
  if (isRecovered(actual) && !expected.some((it) => isRecovered(it) && sameData(it))) return "false pass";
  return expected.some(({ code }) => code === "passed") ? "false alarm" : "wrong code";
}

async function judgeDrill(site, archive, drill) {
  const predictions = drill.targets
    .map((name) => findTarget(site.model, name))
    .map((target) => ({ target, expected: predict(archive, target, drill) }))
    .filter(({ expected }) => !expected.includes(UNKNOWN));
  if (predictions.length === 0) return [];
  const written = predictions.map(({ target }) => writeTarget(target));
  const { exitCode, outcomes } = await runDrill(site, written, drill);
  const results = predictions.map(({ target, expected }, at) => {
    const actual = outcomes[at];
    return { target: target.name, drill, expected, actual, mismatch: mismatchOf(expected, actual) };
  });

  const failing = outcomes.map(({ code }) => exitCodeOf(code)).filter(Boolean);
  if (results.every(({ mismatch }) => !mismatch) && !(failing.length > 0 ? failing : [0]).includes(exitCode)) {
    results[0].actual.message = `the command's exit status was ${exitCode}`;
    results[0].mismatch = exitCode === 0 ? "false pass" : "wrong code";
  }
  return results;
}

/** Plays a history and drills it. Returns `{ target, drill, expected, actual, mismatch }` for each target. */
export async function simulate(drawn, template) {
  const { model, history } = buildModel(drawn);
  for (const name of history.drills.flatMap(({ targets }) => targets)) {
    const { moment } = findTarget(model, name);
    if (moment) moment.isTarget = true;
  }
  const site = await Site.create(model, template);
  try {
    const archive = await play(site);
    const results = [];
    for (const drill of history.drills) results.push(...(await judgeDrill(site, archive, drill)));
    return results.map((result) => ({ ...result, folder: site.lab.root }));
  } finally {
    await site.close();
  }
}
