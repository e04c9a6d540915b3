import { mkdtempSync } from "node:fs";
import { mkdir, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { DiskStorage } from "../../src/storage/disk.ts";
import { AbsentFile } from "../../src/storage/storage.ts";
import { collect, keepsStorageContract, signal } from "./contract.ts";

const root = mkdtempSync("/tmp/storage-");
afterAll(() => rm(root, { recursive: true }));

keepsStorageContract({
  nowhere: join(root, "unmounted"),
  async fill(files) {
    for (const [path, content] of Object.entries(files)) {
      await mkdir(dirname(join(root, "files", path)), { recursive: true });
      await writeFile(join(root, "files", path), content);
    }
    return join(root, "files");
  },
});

test("an error other than absence is never absence, and a walk follows no link", async () => {
  await mkdir(join(root, "links"));
  await symlink("loop", join(root, "links/loop"));
  const storage = new DiskStorage(join(root, "links"));
  expect(await collect(storage.walkNames("", signal))).toEqual([{ path: "loop", kind: "link" }]);
  for (const ask of [storage.list, storage.stat, (...args) => buffer(storage.read(...args))]) {
    const error = await ask.call(storage, "loop", signal).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "source-unavailable", message: expect.stringContaining("ELOOP") });
    expect(error).not.toBeInstanceOf(AbsentFile);
  }
});
