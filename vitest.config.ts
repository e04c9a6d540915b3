import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { LongestFirst } from "./test/support/longest-first.ts";

/** It replaces modules, or loads testcontainers, which remembers its first engine. */
function needsOwnProcess(file: string): boolean {
  const text = readFileSync(file, "utf8");
  const usesEngine = text.includes("useDocker(") && /src\/(sandbox|services|index|drill\/pipeline)/.test(text);
  return usesEngine || text.includes("vi.mock(") || Boolean(process.env.TEST_MAJOR);
}

const files = readdirSync("test", { recursive: true }).map((file) => `test/${file}`);
const isolated = files.filter((file) => file.endsWith(".test.ts") && needsOwnProcess(file));

const shared = {
  tags: [{ name: "long", description: "Left out of npm test, which must end within ten minutes on two cores" }],
  setupFiles: "test/support/each-file.ts",
  // Each command that runs beside another needs one more warm process.
  maxConcurrency: 3,
  testTimeout: 120_000,
  hookTimeout: 180_000,
};

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    // Tests spend much of their time waiting on servers, so more workers than cores still pays.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    projects: [
      { test: { ...shared, name: "shared", include: ["test/**/*.test.ts"], exclude: isolated, isolate: false } },
      { test: { ...shared, name: "isolated", include: isolated } },
    ],
  },
});
