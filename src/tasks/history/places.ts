import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf, UsageError, unreadableInput } from "../../core/errors.ts";
import { defaultHistoryDir } from "../../evidence/state-folder.ts";
import { FILES, folderName } from "../../result/files.ts";
import { BUCKET_URL, parseBucketUrl } from "../../storage/location.ts";

/** The folders and bucket URLs that the arguments of `history` stand for. A history that has no run yet is left out. */
export async function historyPlaces(given: readonly string[]): Promise<string[]> {
  if (given.length === 0) return [defaultHistoryDir()].filter(existsSync);
  return [...new Set((await Promise.all(given.map(placesOf))).flat())];
}

async function placesOf(given: string): Promise<string[]> {
  const bucket = parseBucketUrl(given);
  if (bucket) return [bucket.url];
  const facts = await stat(given).catch((error) => {
    if (codeOf(error) !== "ENOENT") throw unreadableInput(given, error);
    throw new UsageError(`${given}: does not exist; give a folder of reports, an ${BUCKET_URL} URL or a drill file`);
  });
  if (facts.isDirectory()) return [resolve(given)];
  if (basename(given) === FILES.report) return [resolve(dirname(given))];
  const { name, history, upload } = await (await import("../../drill/file/load.ts")).loadDrill(given);
  const local = join(history.dir ?? defaultHistoryDir(), folderName(name));
  return [...[local].filter(existsSync), ...(upload ? [`${upload.replace(/\/+$/, "")}/${folderName(name)}`] : [])];
}
