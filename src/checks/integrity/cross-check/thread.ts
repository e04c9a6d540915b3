import { type MessagePort, parentPort, receiveMessageOnPort } from "node:worker_threads";
import { digestFiles } from "../two-routes/digest-files.ts";
import { CopyFiles } from "./files.ts";
import type { FileContents, ScanJob, ThreadMessage } from "./job.ts";
import { scanTables } from "./scan.ts";

const port = parentPort as MessagePort;

function tell(message: ThreadMessage): void {
  port.postMessage(message);
}

/** Blocks, since a scan's inner loops would be several times slower if they could wait. */
function ask({ isAnswered }: ScanJob, message: ThreadMessage): FileContents {
  Atomics.store(isAnswered, 0, 0);
  tell(message);
  while (Atomics.load(isAnswered, 0) === 0) Atomics.wait(isAnswered, 0, 0);
  return receiveMessageOnPort(port)?.message;
}

port.on("message", (job: ScanJob) => {
  const files = new CopyFiles(
    job,
    (ranges) => ask(job, { ranges }),
    (position) => ask(job, { position }),
  );
  try {
    tell({ results: job.digests ? digestFiles(job, job.digests, files) : scanTables(job, files) });
  } finally {
    files.close();
  }
});
