import { open, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { test as base, expect } from "vitest";
import { Lab } from "./lab-folder.ts";

export { Lab } from "./lab-folder.ts";
export { CLI } from "./warm-command.ts";

/** `test("…", async ({ lab }) => …)` gives each test a lab of its own. */
export const test = base.extend({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads this pattern to learn which fixtures are needed
  lab: async ({}, use) => {
    const lab = await Lab.create();
    await use(lab);
    await lab.close();
  },
});

export function expectPassed(outcome, step) {
  expect(outcome.exitCode, outcome.printed).toBe(0);
  expect(outcome.report.verdict).toBe("passed");
  expect(Number(outcome.check("step").value)).toBe(step);
}

export function expectFailure(outcome, code, naming = "", exitCode = 1) {
  expect(outcome.report?.failure?.code, outcome.printed).toBe(code);
  expect(outcome.report.failure.message).toContain(naming);
  expect(outcome.exitCode).toBe(exitCode);
}

export async function expectNeverShown(outcome, secret) {
  expect(outcome.printed).not.toContain(secret);
  for (const entry of await readdir(outcome.out, { recursive: true, withFileTypes: true })) {
    if (entry.isFile())
      expect(await readFile(join(entry.parentPath, entry.name), "utf8"), entry.name).not.toContain(secret);
  }
}

/** Inverts bytes of a file in place; doing it twice undoes it. */
export async function flip(path, offset, length = 16) {
  const file = await open(path, "r+");
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, offset);
  await file.write(
    buffer.map((byte) => byte ^ 0xff),
    0,
    bytesRead,
    offset,
  );
  await file.close();
}
