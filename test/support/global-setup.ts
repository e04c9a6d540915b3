import { once } from "node:events";
import { chmod, mkdir, mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { freemem } from "node:os";
import { execa, execaSync } from "execa";
import { Engines } from "./engines.ts";
import { isRoot } from "./programs.ts";

const MEMORY_BYTES = 8 * 2 ** 30;

/** What the files of one run share: a folder for labs and template clusters, and servers that start when first asked for. */
export default async function setup() {
  const folder = await mkdtemp("/tmp/tests-");
  const unmount = await keepInMemory(folder);
  // After Ctrl-C vitest tears nothing down, and the memory would stay taken.
  process.once("exit", unmount);
  await chmod(folder, 0o1777);
  process.env.TEST_LABS = folder;
  process.env.TEST_TEMPLATES = `${folder}/templates`;
  await mkdir(process.env.TEST_TEMPLATES);
  await chmod(process.env.TEST_TEMPLATES, 0o1777);

  let s3: Promise<{ endpoint: string; stop(): Promise<void> }>;
  const engines = new Engines(folder);
  const answers = {
    async "/s3"() {
      s3 ??= import("./s3.ts").then(({ S3Server }) => new S3Server().start());
      return (await s3).endpoint;
    },
    "/engine/borrow": () => engines.borrow(),
    "/engine/return": (query) => engines.takeBack(query.get("host")),
  };
  const keeper = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, process.env.TEST_SERVERS);
    answers[pathname](searchParams).then(
      (answer) => response.end(answer),
      (error) => response.writeHead(500).end(error.stack),
    );
  });
  await once(keeper.listen(0, "127.0.0.1"), "listening");
  process.env.TEST_SERVERS = `http://127.0.0.1:${keeper.address().port}`;

  return async () => {
    keeper.close();
    await Promise.all([engines.stop(), s3?.then((server) => server.stop())]);
    process.off("exit", unmount);
    unmount();
    if (!process.env.KEEP_LABS) await rm(folder, { recursive: true });
  };
}

/** On a disk, each drill's sync would write out the files of every other test too. Gives the way to undo it. */
async function keepInMemory(folder) {
  if (!isRoot || process.env.KEEP_LABS || process.env.LABS_ON_DISK || freemem() < MEMORY_BYTES) return () => {};
  // Root in a container may not mount.
  const { failed } = await execa("mount", ["-t", "tmpfs", "-o", `size=${MEMORY_BYTES}`, "tmpfs", folder], {
    reject: false,
  });
  return failed ? () => {} : () => execaSync("umount", ["--lazy", folder]);
}
