import { expect, test } from "vitest";
import { renderDashboard } from "../../../src/report/history/dashboard.tsx";
import { fleetBlocks, scopeOfProof } from "../../../src/report/history/fleet.ts";
import { summarise } from "../../../src/report/history/runs.ts";
import { analyse, standingsOf } from "../../../src/report/history/trend.ts";
import { blocksToTerminal } from "../../../src/report/terminal.ts";
import { sampleReport } from "../sample.ts";
import { sampleWindow, WAL_LOSS, windowWithLoss } from "../window/sample.ts";

const dayAt = (day) => `2027-01-0${day}T11:40:00.000Z`;
const run = (day, rest = {}) => summarise(sampleReport({ runId: `run${day}`, startedAt: dayAt(day), ...rest }), "");
const provedOn = (day) => sampleWindow(undefined, { endsAt: dayAt(day) });

function shown(runs, windows = []) {
  const histories = analyse(runs);
  const standings = standingsOf(histories, Date.parse(runs.at(-1).startedAt), new Map([["club", { windows }]]));
  return {
    standings,
    text: blocksToTerminal(fleetBlocks(standings), { color: false, width: Infinity }),
    page: renderDashboard(standings, histories, { subtitle: "", unreadable: 0 }),
  };
}

test("proven says what it covers: a window, or only the targets once the window is taken out", () => {
  const ledger = [{ location: "/backups/club", window: provedOn(2) }];
  const withWindow = shown([run(2, { window: provedOn(2) })], ledger);
  expect(withWindow.text).toMatch(/Proven +the last 2d/);
  expect(withWindow.page).toContain('<i class="proved"');
  expect(scopeOfProof(withWindow.standings)).toBeNull();

  const without = shown([run(2, { window: provedOn(2) }), run(3)], ledger);
  expect(without.standings[0]).toMatchObject({ covers: { targets: ["latest"], windowMs: null }, windows: [] });
  expect(without.text).toMatch(/Proven +only latest/);
  expect(without.page).toContain("Proven only at their targets, with no objectives.window: club.");
});

test("the newer of the ledger and the reports is shown", () => {
  const damaged = [{ location: "/backups/club", window: windowWithLoss(WAL_LOSS, { endsAt: dayAt(3) }) }];
  expect(shown([run(3, { window: provedOn(3) })], damaged).text).toContain("can no longer be recovered");
  expect(shown([run(4, { window: provedOn(4) })], damaged).text).not.toContain("can no longer be recovered");
});

test("each mirror has its own window, or is said to have none", () => {
  const on = (location) => ({ ...sampleReport().source, location, mirrors: ["/a", "/b", "/c"] });
  const accepted = windowWithLoss({ ...WAL_LOSS, accepted: "a bad disk" });
  const { text, page } = shown([
    run(2, { source: on("/a"), window: accepted }),
    run(3, { source: on("/b"), window: provedOn(3) }),
  ]);
  for (const each of [text, page])
    expect(each).toMatch(
      /Mirror \/a, as of 2027-01-02.*a bad disk.*Mirror \/b, as of 2027-01-03.*Mirror \/c: no window/s,
    );
});

test("the dashboard keeps an accepted loss that has since left the window", () => {
  const accepted = windowWithLoss({ ...WAL_LOSS, accepted: "a bad disk" });
  const { page } = shown([run(2, { window: accepted }), run(5, { window: provedOn(5) })]);
  expect(page).toMatch(/Earlier losses.*Last reported on 2027-01-02.*a bad disk.*met in 2 of 2 runs/s);
});
