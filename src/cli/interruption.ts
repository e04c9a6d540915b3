import { setMaxListeners } from "node:events";
import { Cancelled } from "../core/errors.ts";
import { cancelledStatus } from "../result/verdict.ts";

/** npm and terminals deliver one keypress more than once, so only a later signal means "leave now". */
const REPEAT_MS = 1000;

/** Returns a signal that the first SIGINT, SIGTERM or SIGHUP aborts, so that the command can report and clean up. */
export function listenForInterruption(): AbortSignal {
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  let firstAt = 0;
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      if (!signal.aborted) {
        firstAt = performance.now();
        controller.abort(new Cancelled(name));
        // A terminal that closes during the clean-up is nobody asking to skip it.
      } else if (name !== "SIGHUP" && performance.now() - firstAt > REPEAT_MS) {
        process.exit(cancelledStatus(signal.reason));
      }
    });
  }
  return signal;
}
