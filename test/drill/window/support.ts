import { execa } from "execa";
import { expect } from "vitest";
import { parseTime } from "../../../src/core/time.ts";
import { flip } from "../../support/lab.ts";

/** Backups of three, two and one days ago, with two steps after each (2 to 7), and step 8 today. */
export async function threeNights(lab, { before = "" } = {}) {
  const live = await lab.cluster();
  await live.restartWithClock("-3d");
  await live.sql(before);
  await live.step();
  for (const [name, nextDay] of [
    ["monday", "-2d"],
    ["tuesday", "-1d"],
    ["wednesday", ""],
  ]) {
    await live.backup(name, [], { settle: false });
    await live.step();
    await live.step();
    await live.restartWithClock(nextDay);
  }
  await live.step();
  await live.stop();
  return live;
}

/** Alters a file as a failing disk would, so that no listing shows it. Doing it twice mends it. */
export async function rot(path, offset, length = undefined) {
  await execa("touch", ["-r", path, `${path}.time`]);
  await flip(path, offset, length);
  await execa("sh", ["-c", 'touch -r "$1.time" "$1" && rm "$1.time"', "sh", path]);
}

/** What a report says of the moment just after a step. */
export function stateAt({ report }, { after }, { hoursLater = 0 } = {}) {
  const time = parseTime(after) + hoursLater * 3600e6;
  return report.window.spans.find(({ from, to }) => parseTime(from) <= time && time <= parseTime(to))?.state;
}

export function expectMet(outcome, restored = undefined) {
  expect(outcome.exitCode, outcome.printed).toBe(0);
  expect(outcome.report.window.objective.status).toBe("met");
  if (restored) expect(outcome.report.window.restored.toSorted()).toEqual(restored);
}
