// A worker runs one file after another with its modules still loaded, so each file puts back what it changed.
import { afterAll, vi } from "vitest";
import { forgetSecrets } from "../../src/core/secrets.ts";

const env = { ...process.env };

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
  forgetSecrets();
});
