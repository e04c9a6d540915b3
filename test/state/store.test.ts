import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, it, vi } from "vitest";
import * as z from "zod";
import { readCopies, readState, StateOutOfReach, stateFolderOf, writeState } from "../../src/state/store.ts";
import { useS3 } from "../support/s3.ts";

const s3 = useS3();
const { signal } = new AbortController();
const root = await mkdtemp(join(tmpdir(), "state-"));
afterAll(() => rm(root, { recursive: true }));
afterEach(() => vi.useRealTimers());

const runner = async (upload) => ({ name: "club", history: { dir: await mkdtemp(join(root, "runner-")) }, upload });
const read = (drill, name = "count") => readState(drill, name, z.number(), signal);

it("keeps each name's newest value, and nothing under another name", async () => {
  const drill = await runner();
  expect(await read(drill)).toBe(null);
  for (const value of [1, 2]) await writeState(drill, "count", value, signal);
  await writeState(drill, "../count", 3, signal);
  expect([await read(drill), await read(drill, "../count"), await read(drill, "other")]).toEqual([2, 3, null]);
});

it("gives runners each other's newest value through a locked bucket, whatever their clocks say", async () => {
  const upload = await s3.bucket({ locked: true });
  const [one, other] = [await runner(upload), await runner(upload)];
  expect(await read(one)).toBe(null);
  await writeState(one, "count", 1, signal);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 300_000 });
  await writeState(other, "count", 2, signal);
  expect([await read(one), await read(await runner(upload))]).toEqual([2, 2]);
  expect(await s3.urls(upload)).toHaveLength(2);
});

it("loses nothing to a runner that writes at the same time, or that cannot read", async () => {
  const upload = await s3.bucket();
  const copiesOf = (drill) => readCopies(drill, "count", z.number(), signal);
  const [one, other, blind] = [await runner(upload), await runner(upload), await runner(upload)];
  await writeState(one, "count", 1, signal);
  const [seenByOne, seenByOther] = [await copiesOf(one), await copiesOf(other)];
  await writeState(one, "count", 2, signal, seenByOne);
  await writeState(other, "count", 3, signal, seenByOther);
  await writeState(blind, "count", 4, signal, await copiesOf({ ...blind, upload: "s3://absent" }));
  const all = await copiesOf(await runner(upload));
  expect(all.values.toSorted()).toEqual([2, 3, 4]);
  await writeState(one, "count", 5, signal, all);
  expect((await copiesOf(await runner(upload))).values).toEqual([5]);
});

it("never takes a bucket that refuses for one that is empty", async () => {
  const drill = await runner("s3://absent/drills");
  await expect(read(drill)).rejects.toThrow(StateOutOfReach);
  await expect(writeState(drill, "count", 1, signal)).rejects.toThrow(/was not kept: s3:\/\/absent/);
  expect(await read(drill)).toBe(1);
});

it.each([
  ["", /is damaged/],
  ['{"format":1,"revision":1,"value":"one"}', /is damaged/],
  ['{"format":3,"revision":1,"value":1}', /from a newer pgrehearse/],
])("refuses the document %j", async (text, complaint) => {
  const drill = await runner();
  await writeState(drill, "count", 1, signal);
  await writeFile(join(stateFolderOf(drill), "count.json"), text);
  await expect(read(drill)).rejects.toThrow(complaint);
});
