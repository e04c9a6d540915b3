import { appendFileSync, mkdtempSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Scope } from "../core/scope.ts";

const PARTS = 256;
const HELD_CHARACTERS = 2 * 1024 * 1024;
/** Neither PostgreSQL's text nor a file's name can hold it. */
const END = "\0";

/**
 * Pairs of a key and a note, dealt into parts by the key's hash and kept on disk once there are many.
 * Equal keys share a part, so two of these can be joined one small part at a time.
 */
export class Spill {
  size = 0;
  private readonly held: string[][] = Array.from({ length: PARTS }, () => []);
  private readonly written = new Set<number>();
  private characters = 0;
  private folder = "";

  constructor(
    scope: Scope,
    private readonly scratchDir: string,
  ) {
    scope.defer(() => this.folder && rm(this.folder, { recursive: true, force: true }));
  }

  add(key: string, note: string): void {
    this.held[partOf(key)]?.push(key, note);
    this.size++;
    this.characters += key.length + note.length + 16;
    if (this.characters > HELD_CHARACTERS) this.flush();
  }

  /** Calls `take` for each pair of one part. */
  async read(part: number, take: (key: string, note: string) => void): Promise<void> {
    const stored = this.written.has(part) ? (await readFile(join(this.folder, `${part}`), "utf8")).split(END) : [];
    for (const fields of [stored, this.held[part] ?? []]) {
      for (let at = 1; at < fields.length; at += 2) take(fields[at - 1] as string, fields[at] as string);
    }
  }

  /** One part, with the last note of each key. */
  async index(part: number): Promise<Map<string, string>> {
    const notes = new Map<string, string>();
    await this.read(part, (key, note) => notes.set(key, note));
    return notes;
  }

  private flush(): void {
    this.folder ||= mkdtempSync(join(this.scratchDir, "keys-"));
    for (const [part, fields] of this.held.entries()) {
      if (fields.length === 0) continue;
      appendFileSync(join(this.folder, `${part}`), fields.join(END) + END);
      this.written.add(part);
      fields.length = 0;
    }
    this.characters = 0;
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
