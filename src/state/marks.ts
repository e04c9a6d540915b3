import { lstat, mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ifUnreadable } from "../core/errors.ts";
import type { KeptDrill } from "../evidence/history/recent.ts";
import { stateDir } from "../evidence/state-folder.ts";
import { type MirrorOutcome, NO_MIRROR, UNFINISHED, UNRECORDED } from "../result/drill-record.ts";
import { shortDigest } from "../result/files.ts";
import { stateFolderOf } from "./store.ts";

// A mark is an empty file whose name says how a mirror's last run ended. It is for when no document can be written:
// a full disk still lets a file be renamed, and one that is read-only leaves the spare folders.

const MARK = /^mirror-([0-9a-f]{8})\.(\d+)\.(passed|failed|objective-missed|error|unfinished)$/;

export interface Mark {
  order: number;
  ending: MirrorOutcome["verdict"] | "unfinished";
}

type StoredMark = Mark & { digest: string; path: string };

/** Takes the place of the mirror's marks up to the order `replaces`. False if no folder would have it. */
export async function leaveMark(drill: KeptDrill, mirror: string, mark: Mark, replaces = mark.order): Promise<boolean> {
  const digest = shortDigest(mirror);
  for (const folder of foldersOf(drill)) {
    const path = join(folder, `mirror-${digest}.${mark.order}.${mark.ending}`);
    const place = async (): Promise<boolean> => {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      if (!(await isTrusted(folder, drill))) return false;
      const marks = await marksIn(folder);
      const [old, ...older] = marks.filter((each) => each.digest === digest && each.order <= replaces);
      // With no room for one more file, another mirror's pass is the least loss.
      const takeAnother = (error: unknown): Promise<void> => {
        const spare = marks.find(({ ending }) => ending === "passed");
        return spare ? rename(spare.path, path) : Promise.reject(error);
      };
      await (old ? rename(old.path, path) : writeFile(path, "", { mode: 0o600 }).catch(takeAnother));
      for (const each of older) if (each.path !== path) await rm(each.path, { force: true });
      return true;
    };
    if (await place().catch(ifUnreadable(false))) return true;
  }
  return false;
}

export async function readMarks(drill: KeptDrill): Promise<StoredMark[]> {
  const read = async (folder: string): Promise<StoredMark[]> =>
    (await isTrusted(folder, drill)) ? marksIn(folder) : [];
  const found = await Promise.all(foldersOf(drill).map((folder) => read(folder).catch(ifUnreadable([]))));
  return found.flat().filter(({ order }) => order > 0);
}

/** `mirrors` are those that it may be of. */
export function outcomeOfMark({ digest, order, ending }: StoredMark, mirrors: readonly string[]): MirrorOutcome {
  return {
    mirror: mirrors.find((name) => shortDigest(name) === digest) ?? NO_MIRROR,
    among: [],
    order,
    startedAt: new Date(order).toISOString(),
    verdict: ending === "unfinished" ? "error" : ending,
    failure: ending === "unfinished" ? UNFINISHED : UNRECORDED,
    lastPassedAt: null,
  };
}

function foldersOf(drill: KeptDrill): string[] {
  const own = stateFolderOf(drill);
  const spare = `pgrehearse-unrecorded-${shortDigest(own)}`;
  return [own, join(stateDir(), spare), join(tmpdir(), spare)];
}

/** Anyone can make a folder in /tmp, and a mark there could hide a failure. */
async function isTrusted(folder: string, drill: KeptDrill): Promise<boolean> {
  if (folder === stateFolderOf(drill)) return true;
  const found = await lstat(folder);
  const owner = await lstat(stateFolderOf(drill)).catch(ifUnreadable(null));
  return found.isDirectory() && [process.getuid?.(), owner?.uid].includes(found.uid);
}

async function marksIn(folder: string): Promise<StoredMark[]> {
  return (await readdir(folder)).flatMap((name) => {
    const [, digest, order, ending] = MARK.exec(name) ?? [];
    return digest ? { digest, order: Number(order), ending: ending as Mark["ending"], path: join(folder, name) } : [];
  });
}
