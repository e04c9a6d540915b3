import { createHash, randomUUID } from "node:crypto";
import { chmod, lstat, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ifUnreadable, messageOf, UsageError } from "../core/errors.ts";
import { fillOutFolder } from "./out-folder.ts";
import { type RepositoryOwner, refuseInsideRepository } from "./repository-guard.ts";

const MARK = "<!-- Written by pgrehearse, which replaces this page unless it has been edited: ";

/** Writes a web page into a new or empty folder, or in place of the one that an earlier run left there. */
export async function writeOwnPage(
  folder: string,
  owners: readonly RepositoryOwner[],
  name: string,
  html: string,
): Promise<void> {
  const path = join(folder, name);
  const earlier = await lstat(path).catch(ifUnreadable(null));
  if (!earlier) return void (await fillOutFolder(folder, owners, { [name]: marked(html) }));
  await refuseInsideRepository(owners, folder, "give --out a folder elsewhere");
  const text = earlier.isFile() ? await readFile(path, "utf8").catch(ifUnreadable("")) : "";
  if (text !== marked(text.slice(0, text.lastIndexOf(MARK))))
    throw new UsageError(`${path}: is not a page as pgrehearse wrote it; move it away, so that nothing is overwritten`);

  // A web server may be reading it, and may have been given the right to.
  const draft = join(folder, `.${name}.${randomUUID()}`);
  try {
    await writeFile(draft, marked(html), { flag: "wx" });
    await chmod(draft, earlier.mode);
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw new UsageError(`${path}: cannot be written: ${messageOf(error)}`);
  }
}

function marked(html: string): string {
  return `${html}${MARK}${createHash("sha256").update(html).digest("hex")} -->\n`;
}
