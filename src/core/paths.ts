import { relative } from "node:path";

/** Whether `path` is `folder` or lies below it, by their names alone. */
export function contains(folder: string, path: string): boolean {
  return !/^\.\.(\/|$)/.test(relative(folder, path));
}
