import { appendFileSync, mkdtempSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Scope } from "../../core/scope.ts";

const PARTS = 256;
/** For each part. Held as bytes, since millions of short-lived strings would swell the heap. */
const HELD_BYTES = 8 * 1024;
/** Neither PostgreSQL's text nor a file's name can hold it. */
const END = "\0";

/**
 * Pairs of a key and a note, dealt into parts by the key's hash and kept on disk once there are many.
 * Equal keys share a part, so two of these can be joined one small part at a time.
 */
export class PartitionedKeys {
  size = 0;
  private readonly held: { bytes: Buffer; used: number }[] = [];
  private readonly written = new Set<number>();
  private folder = "";

  constructor(
    scope: Scope,
    private readonly scratchDir: string,
  ) {
    scope.defer(() => this.folder && rm(this.folder, { recursive: true, force: true }));
  }

  add(key: string, note: string): void {
    const part = partOf(key);
    const pair = key + END + note + END;
    const held = this.held[part] ?? { bytes: Buffer.allocUnsafe(HELD_BYTES), used: 0 };
    this.held[part] = held;
    this.size++;
    // UTF-8 takes at most three bytes for each UTF-16 unit.
    if (held.used + 3 * pair.length <= HELD_BYTES) {
      held.used += held.bytes.write(pair, held.used);
      return;
    }
    this.folder ||= mkdtempSync(join(this.scratchDir, "keys-"));
    appendFileSync(join(this.folder, `${part}`), Buffer.concat([held.bytes.subarray(0, held.used), Buffer.from(pair)]));
    this.written.add(part);
    held.used = 0;
  }

  /** Calls `take` for each pair of one part. */
  async read(part: number, take: (key: string, note: string) => void): Promise<void> {
    const held = this.held[part];
    const stored = this.written.has(part) ? await readFile(join(this.folder, `${part}`), "utf8") : "";
    for (const text of [stored, held?.bytes.toString("utf8", 0, held.used) ?? ""]) {
      for (let start = 0; start < text.length; ) {
        const middle = text.indexOf(END, start);
        const end = text.indexOf(END, middle + 1);
        take(text.slice(start, middle), text.slice(middle + 1, end));
        start = end + 1;
      }
    }
  }

  /** One part, with the last note of each key. */
  async index(part: number): Promise<Map<string, string>> {
    const notes = new Map<string, string>();
    await this.read(part, (key, note) => notes.set(key, note));
    return notes;
  }
}

export function* parts(signal: AbortSignal): Generator<number> {
  for (let part = 0; part < PARTS; part++) {
    signal.throwIfAborted();
    yield part;
  }
}

/** FNV-1a, folded. */
function partOf(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return (hash ^ (hash >>> 24)) & (PARTS - 1);
}
