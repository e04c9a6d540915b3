import { dirname } from "node:path";
import { withStorage } from "../../storage/open.ts";
import type { RecognisedSource, RepositoryRecogniser, RepositorySearch } from "../descriptor.ts";
import { discover, isTarName } from "./discover.ts";

const BACKUP_FILE = /^(backup_label$|base\.(tar|tgz))/;

export const recogniser: RepositoryRecogniser = {
  fromFile: async (search) => (isTarName(search.location) ? withWal(search.location, search) : null),
  claims: async (_storage, _folder, names) => names.some((name) => BACKUP_FILE.test(name)),
  repositoriesOf: (backups) => [commonFolder(backups)],
  // Naming the folder above a lone backup lets the drill find the next one too.
  fromRepository: (place, backups, search) =>
    withWal(backups.includes(place) && place !== search.location ? dirname(place) : place, search),
  async fromLooseFiles(search) {
    const found = await withStorage(search.location, (storage) => discover(storage, undefined, search.signal));
    return found.candidates.some(({ format }) => format === "single") ? withWal(search.location, search) : null;
  },
};

async function withWal(backups: string, search: RepositorySearch): Promise<RecognisedSource> {
  const wal = await search.findWal(backups);
  return { type: "basebackup", backups, ...(wal && { wal }) };
}

function commonFolder(paths: string[]): string {
  let folder = paths[0] ?? "";
  while (!paths.every((path) => `${path}/`.startsWith(`${folder}/`)) && folder !== "/") folder = dirname(folder);
  return folder;
}
