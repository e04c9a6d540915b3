import { exitCodeOf, runDrill } from "./drill.ts";
import { buildModel } from "./history/history.ts";
import { findTarget, writeTarget } from "./history/targets.ts";
import { asAsked, commitsBehind } from "./oracle/asked.ts";
import { withMirror } from "./oracle/mirrors.ts";
import { isRecovered } from "./oracle/outcomes.ts";
import { predict, UNKNOWN } from "./oracle/predict.ts";
import { play, playDamage } from "./play/play.ts";
import { Site } from "./play/site.ts";
import { judgeWindow } from "./window.ts";

const hasSameData = ({ contents, backup }, actual) =>
  contents === actual.contents && (backup ?? actual.backup) === actual.backup;

function matchOf(expected, actual) {
  return expected.find((it) => it.code === actual.code && (!isRecovered(it) || hasSameData(it, actual)));
}

/** "false pass", "false alarm", "wrong code", or undefined if the outcome is one of those expected. */
export function mismatchOf(expected, actual) {
  const sameData = (outcome) => hasSameData(outcome, actual);
  if (matchOf(expected, actual)) return undefined;
  if (actual.code === "passed") return "false pass";
  if (isRecovered(actual) && !expected.some((it) => isRecovered(it) && sameData(it))) return "false pass";
  return expected.some(({ code }) => code === "passed") ? "false alarm" : "wrong code";
}

/** Too few transactions behind would hide a loss. */
function miscountOf(archive, actual) {
  const { transactionsBehind: counted } = actual;
  if (typeof counted !== "number" || !isRecovered(actual)) return undefined;
  const { least, most } = commitsBehind(asAsked(archive));
  if (least <= counted && counted <= most) return undefined;
  actual.message = `${counted} transactions were said to be behind, not ${least} to ${most}`;
  return counted < least ? "false pass" : "false alarm";
}

function predictDrill(archive, drill) {
  const targets = drill.targets.map((name) => findTarget(archive.model, name));
  return targets.map((target) => ({ target, expected: predict(archive, target, drill) }));
}

/** `beforeDamage` is what was predicted while the repository was sound, as its mirror still is. */
async function judgeDrill(site, archive, drill, beforeDamage) {
  const predictions = predictDrill(archive, drill)
    .map(({ target, expected }, at) => {
      const outcomes = { damaged: expected, sound: beforeDamage[at].expected };
      return { target, expected: drill.mirror ? withMirror(site.mirror, archive, target, outcomes) : expected };
    })
    .filter(({ expected }) => expected.every(({ code }) => code !== UNKNOWN.code));
  if (predictions.length === 0) return [];
  const written = predictions.map(({ target }) => writeTarget(target));
  const { exitCode, outcomes } = await runDrill(site, written, drill);
  const results = predictions.map(({ target, expected }, at) => {
    const actual = outcomes[at];
    const { undecidable } = matchOf(expected, actual) ?? {};
    const mismatch = mismatchOf(expected, actual) ?? miscountOf(archive, actual);
    return { target: target.name, drill, expected, actual, undecidable, mismatch };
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
    const archive = await play(site, { keepsProduction: history.drills.some((drill) => drill.asksProduction) });
    const beforeDamage = history.drills.map((drill) => predictDrill(archive, drill));
    const results = [];
    for (const drill of history.drills.filter(({ window }) => model.damaged && window === "proved before any damage"))
      results.push(...(await judgeWindow(site, archive, drill)));
    await playDamage(site, archive);
    for (const [at, drill] of history.drills.entries()) {
      const judge = drill.window ? judgeWindow : judgeDrill;
      results.push(...(await judge(site, archive, drill, beforeDamage[at])));
    }
    return results.map((result) => ({ ...result, folder: site.lab.root }));
  } finally {
    await site.close();
  }
}
