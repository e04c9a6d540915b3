import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../../core/errors.ts";
import { defaultHistoryDir } from "../../evidence/state-folder.ts";
import { FILES, folderName } from "../../result/files.ts";

/** The folders and s3:// URLs that the arguments of `history` stand for. A history that has no run yet is left out. */
export async function historyPlaces(given: readonly string[]): Promise<string[]> {
  if (given.length === 0) return [defaultHistoryDir()].filter(existsSync);
  return [...new Set((await Promise.all(given.map(placesOf))).flat())];
}

async function placesOf(given: string): Promise<string[]> {
  if (/^s3:\/\/[^/]/i.test(given)) return [`s3${given.slice(2)}`];
  const facts = await stat(given).catch(() => null);
  if (!facts) throw new UsageError(`${given}: does not exist; give a folder of reports, an s3:// URL or a drill file`);
  if (facts.isDirectory()) return [resolve(given)];
  if (basename(given) === FILES.report) return [resolve(dirname(given))];
  const { name, history, upload } = await (await import("../../drill/file/load.ts")).loadDrill(given);
  const local = join(history.dir ?? defaultHistoryDir(), folderName(name));
  return [...[local].filter(existsSync), ...(upload ? [`${upload.replace(/\/+$/, "")}/${folderName(name)}`] : [])];
}
