import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { beforeAll, expect, test } from "vitest";
import { openStorage } from "../../src/storage/open.ts";
import { AbsentFile } from "../../src/storage/storage.ts";

export const { signal } = new AbortController();
export const BIG = randomBytes(9 * 2 ** 20 + 17);
const ODD = ["a b+c%20&<d>.txt", "урок 🎓.pdf", " padded ", "line\nbreak", "what?#"];
const MANY = Array.from({ length: 1010 }, (_, n) => `many/${String(n).padStart(4, "0")}`);
const FILES = {
  "top.txt": "top",
  "top.txt.old": "old",
  empty: "",
  "deep/er/big": BIG,
  "deep/round": BIG.subarray(0, 4 * 2 ** 20),
  "deeper/other": "other",
  ...Object.fromEntries([...ODD.map((name) => `odd/${name}`), ...MANY].map((path) => [path, path])),
};

export async function collect(pages) {
  const all = [];
  for await (const page of pages) all.push(...page);
  return all;
}

const filesOf = (entries) => entries.flatMap(({ path, kind }) => (kind === "file" ? [path] : [])).sort();

/** What every Storage promises. `fill(files)` stores them and returns the location; `nowhere` has no directory or bucket. */
export function keepsStorageContract({ fill, nowhere }) {
  let storage: Awaited<ReturnType<typeof openStorage>>;
  beforeAll(async () => {
    storage = await openStorage(await fill(FILES));
    return () => storage.close();
  });

  test("lists what is directly in a folder, however long", async () => {
    expect(await storage.list("deep", signal)).toHaveLength(2);
    expect(await storage.list("deep", signal)).toContainEqual({ path: "deep/er", kind: "folder" });
    expect(filesOf(await storage.list("", signal))).toEqual(["empty", "top.txt", "top.txt.old"]);
    expect(filesOf(await storage.list("many", signal))).toEqual(MANY);
  });

  test("walks everything below a folder in pages, with sizes and times", async () => {
    expect(filesOf(await collect(storage.walkNames("", signal)))).toEqual(Object.keys(FILES).sort());
    for await (const page of storage.walk("", signal)) expect(page.length).toBeLessThanOrEqual(1000);
    const deep = await collect(storage.walk("deep", signal));
    expect(filesOf(deep)).toEqual(["deep/er/big", "deep/round"]);
    const { path, kind: _, ...facts } = deep.find((entry) => entry.path === "deep/er/big");
    expect(facts.size).toBe(BIG.length);
    expect(facts.modifiedAt / 1e9).toBeCloseTo(Date.now() / 1e6, 0);
    expect(await storage.stat(path, signal)).toEqual(facts);
  });

  test.each(["empty", "top.txt", "deep/round", "deep/er/big"])("reads %s byte for byte", async (path) => {
    expect((await buffer(storage.read(path, signal))).equals(Buffer.from(FILES[path]))).toBe(true);
  });

  test("keeps odd names as they are", async () => {
    const paths = ODD.map((name) => `odd/${name}`).sort();
    expect(filesOf(await storage.list("odd", signal))).toEqual(paths);
    for (const path of paths) {
      expect(String(await buffer(storage.read(path, signal)))).toBe(path);
      expect((await storage.stat(path, signal)).size).toBe(Buffer.byteLength(path));
    }
  });

  test("proves absence, and takes no prefix or folder for a file", async () => {
    for (const path of ["nothing", "top", "deep", "top.txt/below"]) expect(await storage.stat(path, signal)).toBeNull();
    for (const path of ["nothing", "dee", "top.txt"]) expect(await storage.list(path, signal)).toBeNull();
    expect(await collect(storage.walk("nothing", signal))).toEqual([]);
    expect(await collect(storage.walkDeletions("deep", signal))).toEqual([]);
    await expect(buffer(storage.read("nothing", signal))).rejects.toBeInstanceOf(AbsentFile);
  });

  test("does not walk a missing root as though it were empty", async () => {
    const missing = await openStorage(nowhere);
    await expect(collect(missing.walk("", signal))).rejects.toMatchObject({ code: "source-unavailable" });
    missing.close();
  });

  test("stops with the reason it is aborted with", async () => {
    const stop = new AbortController();
    const reason = new Error("enough");
    const reading = async () => {
      for await (const _ of storage.read("deep/er/big", stop.signal)) stop.abort(reason);
    };
    await expect(reading()).rejects.toBe(reason);
    await expect(storage.list("", stop.signal)).rejects.toBe(reason);
    await expect(collect(storage.walk("", stop.signal))).rejects.toBe(reason);
  });
}
