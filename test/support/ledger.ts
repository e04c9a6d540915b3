import { readdir, readFile } from "node:fs/promises";

/** The text of the ledger of a lab's only drill with a window; undefined if it has none. */
export async function readLedger(lab) {
  const path = (await readdir(lab.path("state"), { recursive: true })).find((name) => name.endsWith("window.json"));
  return path && readFile(lab.path("state", path), "utf8");
}
