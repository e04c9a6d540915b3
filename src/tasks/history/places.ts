import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, UsageError, unreadableInput } from "../../core/errors.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { StoredRuns } from "../../evidence/history/load.ts";
import type { RepositoryOwner } from "../../evidence/repository-guard.ts";
import { defaultHistoryDir } from "../../evidence/state-folder.ts";
import { FILES, folderName } from "../../result/files.ts";
import { BUCKET_URL, parseBucketUrl } from "../../storage/location.ts";

/** `owners` name the repositories that the command's output must stay out of. */
export type LoadedHistory = StoredRuns & { owners: RepositoryOwner[] };

/** The folders and bucket URLs that the arguments of `history` stand for. A history that has no run yet is left out. */
export async function historyPlaces(given: readonly string[]): Promise<{ places: string[]; drills: Drill[] }> {
  const drills: Drill[] = [];
  if (given.length === 0) return { places: [defaultHistoryDir()].filter(existsSync), drills };
  const places = await Promise.all(given.map((each) => placesOf(each, drills)));
  return { places: [...new Set(places.flat())], drills };
}

async function placesOf(given: string, drills: Drill[]): Promise<string[]> {
  const bucket = parseBucketUrl(given);
  if (bucket) return [bucket.url];
  const facts = await stat(given).catch((error) => {
    if (codeOf(error) !== "ENOENT") throw unreadableInput(given, error);
    throw new UsageError(`${given}: does not exist; give a folder of reports, an ${BUCKET_URL} URL or a drill file`);
  });
  if (facts.isDirectory()) return [resolve(given)];
  if (basename(given) === FILES.report) return [resolve(dirname(given))];
  const drill = await (await import("../../drill/file/load.ts")).loadDrill(given);
  drills.push(drill);
  const { name, history, upload } = drill;
  const local = join(history.dir ?? defaultHistoryDir(), folderName(name));
  return [...[local].filter(existsSync), ...(upload ? [`${upload.replace(/\/+$/, "")}/${folderName(name)}`] : [])];
}
