import { parentPort } from "node:worker_threads";
import { type PumpAnswer, type PumpJob, runJob } from "./job.ts";

async function answer(job: PumpJob): Promise<PumpAnswer> {
  try {
    return await runJob(job);
  } catch (error) {
    const { message, code, syscall } = error as NodeJS.ErrnoException;
    return { failure: { message, code, syscall } };
  }
}

parentPort?.on("message", async (job: PumpJob) => parentPort?.postMessage(await answer(job)));
