import { AbsentFile, type Storage } from "../../storage/storage.ts";
import { fetchStoredWal, type StoredWal } from "./fetch-wal.ts";

/** Like `fetchStoredWal`, in an archive whose files move after they are listed. `movesOf` says what one may become. */
export async function fetchMovingWal(
  storage: Storage,
  listed: readonly StoredWal[],
  movesOf: (file: StoredWal) => StoredWal[],
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const findAgain = async (file: StoredWal): Promise<StoredWal> => {
    for (const place of [file, ...movesOf(file)]) if (await storage.stat(place.path, signal)) return place;
    return file;
  };
  try {
    await fetchStoredWal(storage, listed, folder, signal);
  } catch (error) {
    if (!(error instanceof AbsentFile)) throw error;
    await fetchStoredWal(storage, await Promise.all(listed.map(findAgain)), folder, signal);
  }
}
