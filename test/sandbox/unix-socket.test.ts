import { once } from "node:events";
import { symlink } from "node:fs/promises";
import { createServer } from "node:net";
import { expect } from "vitest";
import { connectSocket } from "../../src/sandbox/unix-socket.ts";
import { test } from "../support/desk.ts";

test("a link in place of the copy's socket does not lead the runner to another server", async ({ desk }) => {
  let connections = 0;
  const other = createServer((socket) => socket.end(String(++connections)));
  await once(other.listen(desk.path("other")), "listening");
  await symlink(desk.path("other"), desk.path("planted"));
  await expect(connectSocket(desk.root, "planted")).rejects.toThrow("is not a socket");
  const [answer] = await once(await connectSocket(desk.root, "other"), "data");
  other.close();
  expect(String(answer)).toBe("1");
});
