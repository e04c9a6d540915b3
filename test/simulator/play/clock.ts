import { rename, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { isRoot, OWNER } from "../../support/programs.ts";

/** A clock that can be stepped under running programs: those started with `env`. */
export class FakeClock {
  static async start(file, hours) {
    const clock = new FakeClock(file);
    await clock.set(hours);
    // Left to itself, libfaketime leaks shared memory from each program. The wrapper owns one piece and removes it.
    const script = 'echo "$LD_PRELOAD|$FAKETIME_SHARED"; cat';
    // It names that piece after its pid, and refuses to start if a dead program with the same pid has left one.
    const start = 'rm -f /dev/shm/sem.faketime_sem_$$ /dev/shm/faketime_shm_$$; exec faketime -f +0 sh -c "$0"';
    clock.wrapper = execa("sh", ["-c", start, script], { cwd: "/", ...(isRoot && OWNER) });
    const { value } = await clock.wrapper.iterable().next();
    const [LD_PRELOAD, FAKETIME_SHARED] = value.split("|");
    clock.env = {
      LD_PRELOAD,
      FAKETIME_SHARED,
      FAKETIME_TIMESTAMP_FILE: file,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
    };
    return clock;
  }

  constructor(readonly file: string) {}

  /** Puts the clock this many hours from the true time. */
  async set(hours) {
    await writeFile(`${this.file}.new`, `${hours < 0 ? "" : "+"}${hours}h\n`);
    await rename(`${this.file}.new`, this.file);
  }

  async stop() {
    this.wrapper.stdin.end();
    await this.wrapper;
  }
}

/** Labels, checkpoints and some listings keep whole seconds, so events whose order matters get a second each. */
export function nextSecond() {
  return sleep(1020 - (Date.now() % 1000));
}
