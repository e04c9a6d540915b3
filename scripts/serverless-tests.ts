// Prints the test files that start no server: those whose imports never reach one of the modules that start one.
import { readdir } from "node:fs/promises";
import { build } from "esbuild";

const STARTERS = ["cluster", "docker", "s3", "azure", "google", "terminal"].map((name) => `test/support/${name}.ts`);

const files = await readdir("test", { recursive: true });
const tests = files.filter((file) => file.endsWith(".test.ts")).map((file) => `test/${file}`);
const { metafile } = await build({
  entryPoints: tests,
  bundle: true,
  packages: "external",
  external: ["./src/*", "./dist/*"],
  format: "esm",
  platform: "node",
  outdir: "unused",
  write: false,
  metafile: true,
});

function startsServer(test: string): boolean {
  const reached = new Set([test]);
  for (const file of reached) for (const { path } of metafile.inputs[file]?.imports ?? []) reached.add(path);
  return STARTERS.some((starter) => reached.has(starter));
}

console.log(tests.filter((test) => !startsServer(test)).join("\n"));
