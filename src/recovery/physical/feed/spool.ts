import { renameSync, statSync } from "node:fs";
import { join } from "node:path";
import type { FetchedSegment } from "../../../wal/fetch.ts";

/** Nearly empty segments take no room, but each is still a file. */
const LEAST_COST_BYTES = 2 ** 18;

/** Segments that are fetched and proved, and wait on disk for the server to ask for them. */
export class WalSpool {
  private readonly segments = new Map<number, { path: string; cost: number }>();
  private usedBytes = 0;

  constructor(
    private readonly folder: string,
    private readonly budgetBytes: number,
  ) {}

  get isFull(): boolean {
    return this.usedBytes >= this.budgetBytes;
  }

  add(segment: FetchedSegment): void {
    const path = join(this.folder, segment.name);
    renameSync(segment.path, path);
    const cost = Math.max(LEAST_COST_BYTES, statSync(path).blocks * 512);
    this.segments.set(segment.number, { path, cost });
    this.usedBytes += cost;
  }

  /** Hands over a segment's file. Each can be had once; after that it must be fetched again. */
  take(segment: number): string | undefined {
    const spooled = this.segments.get(segment);
    this.segments.delete(segment);
    this.usedBytes -= spooled?.cost ?? 0;
    return spooled?.path;
  }
}
