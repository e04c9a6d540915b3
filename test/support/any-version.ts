import { test as base } from "vitest";
import { useDocker } from "./docker.ts";
import { labFor, TEST_MAJOR } from "./shared-lab.ts";

/** For files that `npm run test:versions` repeats on each version: starts an engine if needed, and gives their `test`. */
export function onAnyVersion() {
  if (TEST_MAJOR) useDocker();
  return base.extend({
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads this pattern to learn which fixtures are needed
    lab: async ({}, use) => {
      const lab = await labFor();
      await use(lab);
      await lab.close();
    },
  });
}
