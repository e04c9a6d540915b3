import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { sealIndex } from "../evidence/index-file.ts";
import { claimOutFolder } from "../evidence/out-folder.ts";
import { readSigningKey } from "../evidence/seal/keys.ts";
import { folderName } from "../result/files.ts";
import type { DrillSpec } from "../spec/drill.ts";
import type { Place, PublishedReport } from "./stages/publish.ts";

/** One --out folder that several drills share. */
export interface Batch {
  /** Numbers are given out in the order of the drills, so the layout does not depend on which ends first. */
  placeFor(drill: DrillSpec): Promise<Place>;
  finish(recorded: PublishedReport[]): Promise<void>;
}

export async function openBatch(out: string, drills: DrillSpec[]): Promise<Batch> {
  const root = await claimOutFolder(out);
  return {
    async placeFor(drill) {
      const name = folderName(drill.name);
      // Names that differ only in case are one folder on some file systems.
      const namesakes = drills
        .slice(0, drills.indexOf(drill))
        .filter((other) => folderName(other.name).toLowerCase() === name.toLowerCase());
      const first = namesakes.reduce((sum, other) => sum + other.targets.length, 1);
      const folder = (n: number): string => join(root.path, name, `${first + n}`);
      await mkdir(folder(0), { recursive: true, mode: 0o700 });
      return {
        outDir: folder(0),
        foldersFor: (reports) => Array.from({ length: reports }, (_, n) => folder(n)),
        finish: async () => {},
        discard: () => rm(folder(0), { recursive: true }),
      };
    },
    async finish(recorded) {
      if (recorded.length === 0) return root.discard();
      await root.finish();
      const [keyFile, ...others] = new Set(drills.map(({ signingKey }) => signingKey));
      const key = keyFile && others.length === 0 ? await readSigningKey(keyFile).catch(() => null) : null;
      await sealIndex(root.path, recorded, key);
    },
  };
}
