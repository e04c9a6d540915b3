import { setMaxListeners } from "node:events";
import { Cancelled } from "../core/errors.ts";
import { cancelledStatus } from "../result/verdict.ts";

const controller = new AbortController();
setMaxListeners(0, controller.signal);

/** Aborted by the first SIGINT or SIGTERM, so that the command can report and clean up. */
export const interruption: AbortSignal = controller.signal;

/** npm and terminals deliver one keypress more than once, so only a later signal means "leave now". */
const REPEAT_MS = 1000;
let firstAt = 0;

for (const name of ["SIGINT", "SIGTERM"] as const) {
  process.on(name, () => {
    if (!interruption.aborted) {
      firstAt = performance.now();
      controller.abort(new Cancelled(name));
    } else if (performance.now() - firstAt > REPEAT_MS) {
      process.exit(cancelledStatus(interruption.reason));
    }
  });
}
