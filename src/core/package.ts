import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file that ships with pgrehearse. This module is two folders down in the source, in dist and in the bundle alike. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export const VERSION: string = JSON.parse(readFileSync(packageFile("package.json"), "utf8")).version;
