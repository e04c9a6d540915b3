import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inParallel } from "../core/parallel.ts";
import { withScope } from "../core/scope.ts";
import { FILES } from "../result/files.ts";
import { openUploader } from "../storage/uploader.ts";
import { copyShareable, type SealedFolder } from "./seal/share.ts";

/** Copies a run's evidence to a bucket. Readers look for report.json, which goes last, so they never see half a run. */
export function upload(sealed: SealedFolder, url: string, signal: AbortSignal): Promise<void> {
  return withScope(async (scope) => {
    const uploader = await openUploader(url);
    scope.defer(() => uploader.close());
    const copy = await mkdtemp(join(tmpdir(), "pgrehearse-upload-"));
    scope.defer(() => rm(copy, { recursive: true }));
    await copyShareable(sealed, copy);
    const put = (name: string, lane: AbortSignal): Promise<void> => {
      const contentType = name === FILES.html ? "text/html; charset=utf-8" : undefined;
      return uploader.put(name, { path: join(copy, name), contentType }, lane);
    };
    const others = (await readdir(copy)).filter((name) => name !== FILES.report);
    await inParallel(others, 8, signal, put);
    await put(FILES.report, signal);
  });
}
