import { setTimeout as sleep } from "node:timers/promises";
import { startStopwatch } from "../core/clock.ts";
import { portOf } from "../spec/http-check.ts";
import { within } from "./deadline.ts";
import { readBody } from "./http/body.ts";
import { describeBreak, describeStatus } from "./http/probes.ts";
import { HttpSession } from "./http/session.ts";
import type { Gateway } from "./network/gateway.ts";

const SILENT = "it never answered";

/** Asks until `obstacle` names none, and then resolves with null. If the time runs out first, with the last that it named. */
export async function waitUntilClear(
  timeoutMs: number,
  signal: AbortSignal,
  obstacle: (patience: AbortSignal) => Promise<string | null>,
): Promise<string | null> {
  const clock = startStopwatch();
  for (let last = SILENT; ; ) {
    const found = await within(timeoutMs - clock(), signal, (patience) => {
      const givenUp = new Promise<string>((resolve) => patience.addEventListener("abort", () => resolve(SILENT)));
      return patience.aborted ? Promise.resolve(SILENT) : Promise.race([obstacle(patience), givenUp]);
    });
    signal.throwIfAborted();
    if (found === null) return null;
    if (found !== SILENT) last = found;
    // Often enough that the wait adds little to the time, and seldom enough not to slow the service.
    await sleep(Math.min(1000, 40 + clock() / 50), null, { signal });
    if (clock() >= timeoutMs) return last;
  }
}

/** Why the URL's port cannot be connected to, or null. */
export async function obstacleAtPort(gateway: Gateway, url: URL): Promise<string | null> {
  try {
    (await gateway.connect(url.hostname, portOf(url))).destroy();
    return null;
  } catch (error) {
    return describeBreak(error, url);
  }
}

/** How long a good answer took, or what was wrong. A redirect is an answer from a running application too. */
export async function askUrl(gateway: Gateway, url: URL, signal: AbortSignal): Promise<number | string> {
  const clock = startStopwatch();
  try {
    const { status, body } = await new HttpSession(gateway).send({ url, method: "GET", headers: {} }, signal);
    await readBody(body, []);
    return status < 400 ? clock() : `its ready URL answered ${describeStatus(status)}`;
  } catch (error) {
    return signal.aborted ? SILENT : describeBreak(error, url);
  }
}
