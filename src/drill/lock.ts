import { once } from "node:events";
import { realpath, rm } from "node:fs/promises";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, ifAbsent } from "../core/errors.ts";
import { addressOf, hold } from "../core/held-name.ts";
import type { DrillSpec } from "../spec/drill.ts";

type Unlock = () => void;

/** Waits until no other run of this drill file is going on this machine, or until interrupted. */
export async function acquireDrillLock(
  drill: DrillSpec,
  signal: AbortSignal,
  tell: (text: string) => void,
): Promise<Unlock> {
  const file = await realpath(drill.file.path).catch(ifAbsent(drill.file.path));
  for (let attempt = 0; !signal.aborted; attempt++) {
    const release = await hold(file);
    if (release) return release;
    if (attempt === 0) tell(`${drill.name}: waiting for another run of ${drill.file.path} to end`);
    await outlastHolder(addressOf(file), signal);
  }
  return () => {};
}

async function outlastHolder(address: string, signal: AbortSignal): Promise<void> {
  try {
    await once(connect({ path: address, signal }).resume(), "close");
  } catch (error) {
    // Outside Linux the socket is a file, which a killed holder leaves behind.
    if (codeOf(error) === "ECONNREFUSED" && !address.startsWith("\0")) await rm(address, { force: true });
    await sleep(20);
  }
}
