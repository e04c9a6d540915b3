// Replaces the compiled command with a bundle: loading its several hundred modules one by one takes half a second.
import { chmod, rm } from "node:fs/promises";
import { build } from "esbuild";

await Promise.all(["dist/cli", "dist/chunks"].map((folder) => rm(folder, { recursive: true, force: true })));
await build({
  entryPoints: { "cli/main": "src/cli/main.ts" },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // Native, tied to their own files, or large and loaded only by the runs that need them.
  external: [
    "@node-rs/crc32",
    "lz4-napi",
    "pg-native",
    "@aws-sdk/*",
    "@smithy/*",
    "testcontainers",
    "tar-fs",
    "prom-client",
    "write-file-atomic",
  ],
  banner: {
    js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
  logLevel: "warning",
});
await chmod("dist/cli/main.js", 0o755);
