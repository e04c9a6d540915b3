import { parseTime } from "../../src/core/time.ts";
import { NOT_YET } from "../../src/result/window.ts";
import { readLedger } from "../support/ledger.ts";
import { runDrill } from "./drill.ts";
import { isIntact, reachOf, truthOfMoments } from "./oracle/window.ts";

/** Longer than any history, whatever its clock. */
const WHOLE_HISTORY = "20d";

/** After a failed target the window's work follows the report, so the ledger has the last word. */
async function drillWindow(site, drill, window) {
  const { exitCode, outcomes } = await runDrill(site, ["latest"], { ...drill, rpo: "off", window });
  const ledger = await readLedger(site.lab);
  const [{ window: reported, ...outcome }] = outcomes;
  const isLaidOut = ledger && reported?.objective.status !== "untested";
  const kept = isLaidOut && JSON.parse(ledger).value[0].ledger.standing;
  return { exitCode, ...outcome, window: kept || reported };
}

function spansAt({ spans }, { time }) {
  return spans.filter(({ from, to }) => parseTime(from) <= parseTime(time) && parseTime(time) <= parseTime(to));
}

function faultOfMoment({ may, must, wentOn }, { state }, isSound) {
  if (state === "proved") return !may && "false pass";
  if (state === "idle" || state === "no-primary") return wentOn && "false pass";
  return must && (state === "lost" || isSound) && "false alarm";
}

/** Each is `[mismatch, what was expected, what was found]`. */
function faultsOf(archive, truths, { window, code, message }) {
  if (!window || code === "internal") return [["wrong code", "a window", `${code}: ${message}`]];
  const { model } = archive;
  const isSound = reachOf(archive, truths) !== undefined;
  const faults = truths.flatMap((truth) =>
    spansAt(window, truth.moment).flatMap((span) => {
      const mismatch = faultOfMoment(truth, span, isSound);
      const expected = `moment ${truth.id} (${truth.moment.time}) ${truth.must ? "recoverable" : truth.may ? "either way" : "unrecoverable"}`;
      return mismatch ? [[mismatch, expected, JSON.stringify(span)]] : [];
    }),
  );
  const damage = window.losses.filter((loss) => loss.code !== null);
  for (const loss of damage.filter((it) => isIntact(archive) || it.code === "backups-disagree"))
    faults.push(["false alarm", "no such damage", `${loss.code}: ${loss.message}`]);
  const broken = model.keptBackups().find((it) => it.damage && model.production.records.includes(it));
  if (broken && truths.length === model.moments.size && code === "objective-missed")
    faults.push(["false pass", `the damage to ${broken.label}`, "none"]);
  for (const { why } of window.spans.filter((span) => span.why === NOT_YET))
    if (window.objective.status !== "untested") faults.push(["wrong code", "a proof or a reason", why]);
  return faults;
}

/** A second run must meet a window that the repository reaches, and have nothing left to restore. */
async function faultsOfNextRun(site, drill, reach) {
  const seconds = Math.floor((Date.now() - parseTime(reach.moment.time) / 1000) / 1000);
  const { window, code, message } = await drillWindow(site, drill, `${Math.max(seconds, 1)}s`);
  if (window.objective.status !== "met")
    return [["false alarm", `met since moment ${reach.id}`, `${code}: ${message} ${JSON.stringify(window.spans)}`]];
  return window.restored.length > 0 ? [["wrong code", "nothing restored again", window.restored.join()]] : [];
}

/** Drills a history with a window, and holds what it says of each moment against the model. Results are as `simulate`'s. */
export async function judgeWindow(site, archive, drill) {
  const truths = truthOfMoments(archive);
  const outcome = await drillWindow(site, drill, WHOLE_HISTORY);
  const faults = faultsOf(archive, truths, outcome);
  const reach = reachOf(archive, truths);
  if (reach && faults.length === 0 && !site.model.damaged) faults.push(...(await faultsOfNextRun(site, drill, reach)));
  const result = (target, expected, actual, mismatch) => ({
    target,
    drill,
    expected: [{ code: expected }],
    actual: { code: "window", message: actual },
    mismatch,
  });
  const states = truths.flatMap(({ moment }) => (outcome.window ? spansAt(outcome.window, moment) : []));
  return [
    result("latest", reach ? "a window that is met" : "a window"),
    ...states.map(({ state }) => result("moment", `a moment that is ${state}`)),
    ...faults.map(([mismatch, expected, actual]) => result("latest", expected, actual, mismatch)),
  ];
}
