// Replaces the compiled command with a bundle: loading its several hundred modules one by one takes half a second.
import { chmod, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build, type Plugin, transform } from "esbuild";

// Installed whole, these libraries would nearly double the install, and their newest releases refuse Node 20. So they are
// development dependencies, and the parts in use are bundled, for the command and the library alike.
const SDKS = ["storage/azure/sdk", "storage/azure/identity-sdk", "storage/google/sdk"];

// A thread that loads its modules one by one takes twice as long to start.
const [COPY_THREAD, SCAN_THREAD] = ["backup/unpack/copy-worker/worker", "checks/integrity/cross-check/thread"];

const NODE_BUNDLE = { bundle: true, format: "esm", platform: "node", target: "node20", logLevel: "warning" } as const;
const REQUIRE =
  'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);';

/**
 * esbuild makes a `var` of every constant, which V8 then loads at each use. As constants of one function they are compiled
 * into the loops, which run a quarter faster. The second pass refuses a module that assigns to one.
 */
async function bundleWithConstants(name: string): Promise<void> {
  const entryPoints = [`src/${name}.ts`];
  const define = { "import.meta.url": "moduleUrl" };
  const { outputFiles } = await build({ ...NODE_BUNDLE, entryPoints, format: "iife", define, write: false });
  const constants = outputFiles.map(({ text }) => text.replace(/^ {2}var /gm, "  const ")).join("");
  const { code } = await transform(constants, { logOverride: { "assign-to-constant": "error" } });
  await writeFile(`dist/${name}.js`, `${REQUIRE} const moduleUrl = import.meta.url;\n${code}`);
}

/** Leaves out what every run would load, and none uses. */
const trim: Plugin = {
  name: "trim",
  setup({ onLoad }) {
    onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
    // It makes a Response to see whether it runs on Cloudflare, and that loads the whole of Node's fetch.
    onLoad({ filter: /node_modules\/pg\/lib\/stream\.js$/ }, async ({ path }) => ({
      contents: `const Response = undefined; ${await readFile(path, "utf8")}`,
    }));
  },
};

await Promise.all(["dist/cli", "dist/chunks"].map((folder) => rm(folder, { recursive: true, force: true })));
const { metafile } = await build({
  ...NODE_BUNDLE,
  entryPoints: ["cli/main", ...SDKS].map((name) => ({ in: `src/${name}.ts`, out: name })),
  metafile: true,
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  splitting: true,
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
  banner: { js: REQUIRE },
  plugins: [trim],
});
await build({ ...NODE_BUNDLE, entryPoints: [`src/${COPY_THREAD}.ts`], outfile: `dist/${COPY_THREAD}.js` });
await bundleWithConstants(SCAN_THREAD);
await chmod("dist/cli/main.js", 0o755);

// The licences of bundled code must travel with it.
const bundled = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
const packages = new Set(bundled.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...packages].sort().map(async (folder) => {
  const { name, version, license } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(`${folder}/${file}`, "utf8")));
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
});
await writeFile("dist/THIRD-PARTY-LICENSES.txt", (await Promise.all(notices)).join("\n\n-----\n\n"));
