import { existsSync, readFileSync } from "node:fs";
import { Readable } from "node:stream";

/** The disks, the bucket and the receivers of a model run. The test's mocks lead here. */
export const world = {
  /** `{ under, code }`: every write below that folder fails so. */
  diskFault: null,
  objects: new Map(),
  bucketRefuses: false,
  requests: [],
};

const CHANGES_WHEN_FULL = ["rename", "rm"];

/** A file system call that fails as it would on the faulty disk. */
export function onFaultyDisk(name, call, pathAt = 0) {
  return async (...args) => {
    const { under, code } = world.diskFault ?? {};
    const path = String(args[pathAt]);
    const isHarmless =
      (name === "mkdir" && existsSync(path)) || (code === "ENOSPC" && CHANGES_WHEN_FULL.includes(name));
    if (!under || !path.startsWith(under) || isHarmless || (name === "rm" && !existsSync(path))) return call(...args);
    throw Object.assign(new Error(`${code}: ${name} '${path}'`), { code, syscall: name });
  };
}

/** A bucket that never replaces an object, as a locked one does not. */
export function bucketDriver() {
  const allow = () => {
    if (world.bucketRefuses) throw new Error("refused");
  };
  return {
    async list({ prefix, foldersOnce }) {
      allow();
      const folderOf = (key) => key.slice(0, key.indexOf("/", prefix.length) + 1) || key;
      const found = [...world.objects.keys()].filter((key) => key.startsWith(prefix)).sort();
      const keys = [...new Set(foldersOnce ? found.map(folderOf) : found)];
      return { keys: keys.map((key) => ({ key, size: 1, modifiedAt: 0 })), next: null };
    },
    async getRange(key) {
      allow();
      const bytes = world.objects.get(key);
      if (!bytes) throw new Error("absent");
      return { size: bytes.length, tag: "1", body: Readable.from([bytes]) };
    },
    async put(key, { path }) {
      allow();
      if (world.objects.has(key)) throw new Error("refused");
      world.objects.set(key, readFileSync(path));
    },
    explain: ({ message }) => ({ kind: message, text: message, hint: "", retryAfterMs: 0 }),
    close() {},
  };
}
