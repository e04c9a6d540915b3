import { expect, test } from "vitest";
import { archiverTrouble, gapAtEnd, oldestUnarchived } from "../../src/production/archive-end.ts";
import { Geometry } from "../../src/wal/names.ts";

const geometry = new Geometry(2 ** 24);
const nameAt = (segment) => geometry.name(2, segment);
const NOW = 1_800_000_000e6;
const ago = (minutes) => NOW - minutes * 60e6;
const archived = (name, minutes) => ({ name, at: ago(minutes) });

/** Production writes segment 20, and has just archived 19. */
function production(archiver = {}) {
  const usual = {
    isOn: true,
    isStreamed: false,
    lastArchived: archived(nameAt(19), 0),
    lastFailed: null,
    resetAt: ago(9000),
    configuredAt: ago(9000),
    waiting: { count: 0, oldest: null },
    writtenAt: new Map(),
  };
  const checkpoint = { lsn: geometry.startOf(5), redo: geometry.startOf(5), at: ago(9000) };
  return { askedAt: NOW, checkpoint, flushedLsn: geometry.startOf(20) + 500n, archiver: { ...usual, ...archiver } };
}

const endingBefore = (firstLacking, minutes, rest = {}) => ({
  route: { geometry, nameAt },
  firstLacking,
  hasPartial: false,
  time: ago(minutes),
  transactionsBehind: 1,
  ...rest,
});
const waitingFrom = (segment, minutes) => ({
  count: 20 - segment,
  oldest: { name: nameAt(segment), since: ago(minutes) },
});
const finished = (segment, minutes) => new Map([[nameAt(segment), ago(minutes)]]);
const OFF = { isOn: false, lastArchived: null };

test.for([
  ["holds all that is finished, however old", {}, endingBefore(20, 9000)],
  ["is ahead of production's answer", {}, endingBefore(23, 0)],
  ["lags a busy server by minutes", {}, endingBefore(10, 14)],
  ["lacks only a segment that was archived just now, after a quiet day", {}, endingBefore(19, 1440)],
  ["lacks a burst that began just now, after a quiet day", { writtenAt: finished(15, 2) }, endingBefore(15, 1440)],
  ["lacks only what still waits for the archiver", { waiting: waitingFrom(15, 600) }, endingBefore(15, 600)],
  [
    "lacks a segment that the figures have yet to show",
    { lastArchived: archived(nameAt(18), 600), writtenAt: finished(19, 0) },
    endingBefore(19, 600),
  ],
  ["lags by less than the drill's RPO", {}, endingBefore(10, 50), 3_600_000],
  ["lags pg_receivewal by a moment", { ...OFF, isStreamed: true }, endingBefore(18, 1)],
  ["has all in a .partial, with archiving off", OFF, endingBefore(20, 60, { hasPartial: true, transactionsBehind: 0 })],
])("no gap in an archive that %s", ([, archiver, end, rpoMs]) => {
  expect(gapAtEnd(production(archiver), end, rpoMs)).toBeNull();
});

test.for([
  ["was archived an hour ago", { lastArchived: archived(nameAt(19), 60) }, endingBefore(19, 61)],
  ["a busy server archived long before its last", {}, endingBefore(10, 16)],
  ["was finished long ago, by its file", { writtenAt: finished(10, 30) }, endingBefore(10, 40)],
  [
    "went by another command than the last that arrived",
    { writtenAt: finished(15, 2), configuredAt: ago(5) },
    endingBefore(15, 60),
  ],
  ["was archived before the figures were reset", { lastArchived: null, resetAt: ago(1) }, endingBefore(19, 60)],
  ["only the figures speak of", { waiting: undefined }, endingBefore(10, 60)],
  ...["00000002.history", `${nameAt(3)}.00000028.backup`, `${geometry.name(1, 3)}.partial`].map((name) => [
    `was archived before ${name}`,
    { lastArchived: archived(name, 20) },
    endingBefore(19, 10),
  ]),
  ["is older than a short RPO and the usual grace", {}, endingBefore(10, 16), 60_000],
  ["was finished a second ago, with archiving off", OFF, endingBefore(19, 0)],
  ["is being written, with archiving off", OFF, endingBefore(20, 0)],
  ["has commits beyond its .partial, with nothing streaming", OFF, endingBefore(20, 0, { hasPartial: true })],
  ["pg_receivewal should have stored an hour ago", { ...OFF, isStreamed: true }, endingBefore(18, 60)],
])("a gap at a segment that %s", ([, archiver, end, rpoMs]) => {
  expect(gapAtEnd(production(archiver), end, rpoMs)).toMatchObject({
    code: "wal-gap",
    message: expect.stringContaining(nameAt(end.firstLacking)),
  });
});

test("an archive that was still being written at a position which production had left is a clone's", () => {
  const checkpoint = { lsn: geometry.startOf(18), redo: geometry.startOf(17), at: ago(4) };
  const codeOf = (end) => gapAtEnd({ ...production(), checkpoint }, end)?.code;
  expect(codeOf(endingBefore(10, 1))).toBe("not-production");
  expect([endingBefore(10, 5), endingBefore(17, 1), endingBefore(10, -60)].map(codeOf)).toEqual(
    Array(3).fill(undefined),
  );
});

test("an archiver is in trouble while its last try failed or its queue is old, and not once it has recovered", () => {
  const failedAt = (minutes) => ({ lastArchived: archived(nameAt(14), 10), lastFailed: archived(nameAt(15), minutes) });
  expect(archiverTrouble(production(failedAt(1)))).toContain(`could not archive ${nameAt(15)}`);
  expect(archiverTrouble(production({ waiting: waitingFrom(15, 30) }))).toContain("30m behind. It has 5 segments");
  expect(archiverTrouble(production({ ...failedAt(11), waiting: waitingFrom(19, 0) }))).toBeUndefined();
});

test("archive_timeout bounds the age of what the archive lacks, but only of the current segment", () => {
  const switching = production({ switchesEvery: 60e6 });
  expect(oldestUnarchived(switching, endingBefore(20, 9000))).toBe(61e6);
  expect(oldestUnarchived(switching, endingBefore(19, 9000))).toBeNull();
  expect(oldestUnarchived(production(), endingBefore(20, 9000))).toBeNull();
});
