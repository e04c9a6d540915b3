import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { Gateway, gatewayArguments } from "../../src/services/network/gateway.ts";
import { test } from "../support/lab.ts";

async function gatewayOf(lab, args) {
  const child = spawn("node", args);
  onTestFinished(() => child.kill("SIGKILL"));
  const exited = once(child, "close").then(([status]) => status ?? 137);
  const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => stream.pipe(new PassThrough()));
  return { child, gateway: await Gateway.of({ stdin: child.stdin, stdout, stderr, exited }, lab.root) };
}

test("connections carry every byte both ways, and a gateway that is killed under them is this machine's fault", async ({
  lab,
}) => {
  const echo = createServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket));
  await once(echo.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => echo.close());
  const { child, gateway } = await gatewayOf(lab, await gatewayArguments());
  const open = () => gateway.connect("localhost", echo.address().port);
  const sizes = [0, 1, 70_000, 3_000_000];
  await Promise.all(
    sizes.map(async (size) => {
      const sent = randomBytes(size);
      expect((await buffer((await open()).end(sent))).equals(sent)).toBe(true);
    }),
  );

  const busy = (await open()).resume();
  busy.write(randomBytes(10_000_000));
  child.kill("SIGKILL");
  expect(await gateway.lost).toMatchObject({ code: "sandbox-unavailable", message: expect.stringContaining("137") });
  await expect(open()).rejects.toMatchObject({ code: "sandbox-unavailable" });
});

test("a gateway that cannot start says why", async ({ lab }) => {
  const { gateway } = await gatewayOf(lab, ["--no-such-option"]);
  await expect(gateway.pid()).rejects.toThrow("bad option");
});
