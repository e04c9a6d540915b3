import type { Readable } from "node:stream";
import { GetObjectCommand, type GetObjectCommandOutput } from "@aws-sdk/client-s3";
import type { Bucket } from "../s3/bucket.ts";
import { refusalOf, WrongAnswer } from "../s3/faults.ts";
import { AbsentFile } from "../storage.ts";

export const PART_BYTES = 2 * 1024 * 1024;
export const PARTS_AHEAD = 8;

/** What the first answer said of an object; every later one must be about the same. */
interface Pin {
  size: number;
  etag: string | undefined;
}

/** Reads objects as ranges in parallel. Each read may always fetch its next part; parts beyond it come from one pool. */
export class Downloader {
  private spareParts = PARTS_AHEAD;

  constructor(private readonly bucket: Bucket) {}

  async *chunks(path: string, signal: AbortSignal): AsyncGenerator<Buffer> {
    const ahead: Promise<Buffer[]>[] = [];
    const object = new RemoteObject(this.bucket, path);
    try {
      let part = await object.readPart(0, signal);
      for (let offset = PART_BYTES; ; ) {
        for (; offset < object.size && (this.spareParts > 0 || ahead.length === 0); offset += PART_BYTES) {
          const coming = object.readPart(offset, signal);
          // Its failure is thrown when its turn comes.
          coming.catch(() => {});
          ahead.push(coming);
          this.spareParts--;
        }
        for (let chunk = part.shift(); chunk; chunk = part.shift()) yield chunk;
        signal.throwIfAborted();
        const next = ahead[0];
        if (!next) return;
        part = await next;
        ahead.shift();
        this.spareParts++;
      }
    } finally {
      this.spareParts += ahead.length;
    }
  }
}

class RemoteObject {
  private pin: Pin | undefined;

  constructor(
    private readonly bucket: Bucket,
    private readonly path: string,
  ) {}

  get size(): number {
    return this.pin?.size ?? 0;
  }

  /** A retry or a hedge asks only for what is still lacking; of racing copies, whichever is ahead adds to the part. */
  async readPart(start: number, signal: AbortSignal): Promise<Buffer[]> {
    const url = this.bucket.urlOf(this.path);
    const part: Buffer[] = [];
    let reached = start;
    const isWhole = (): boolean => this.pin !== undefined && reached === Math.min(start + PART_BYTES, this.size);
    try {
      return await this.bucket.resilience.read(url, signal, async (abortSignal, onBytes) => {
        if (isWhole()) return part;
        let at = reached;
        for await (const chunk of await this.request(at, start + PART_BYTES, abortSignal)) {
          at += chunk.length;
          if (at > start + PART_BYTES) throw new WrongAnswer("the store sent more than was asked for");
          if (at <= reached) continue;
          part.push(chunk.subarray(reached - at));
          onBytes(at - reached);
          reached = at;
        }
        if (!isWhole()) throw new Error("the answer was cut short");
        return part;
      });
    } catch (error) {
      const refusal = refusalOf(error);
      // An empty object has no first byte to ask for.
      if (refusal === "InvalidRange" && !this.pin) return [];
      throw refusal === "NoSuchKey" && !this.pin ? new AbsentFile(url) : error;
    }
  }

  private async request(from: number, to: number, abortSignal: AbortSignal): Promise<AsyncIterable<Buffer>> {
    const { client, name } = this.bucket;
    const Range = `bytes=${from}-${to - 1}`;
    const input = { Bucket: name, Key: this.bucket.keyOf(this.path), Range, IfMatch: this.pin?.etag };
    const answer = await client.send(new GetObjectCommand(input), { abortSignal });
    const body = answer.Body as Readable;
    try {
      const pin = pinOf(answer, from);
      this.pin ??= pin;
      if (pin.size !== this.pin.size || pin.etag !== this.pin.etag)
        throw new WrongAnswer("it was replaced while it was being read");
      return body;
    } catch (error) {
      body.destroy();
      throw error;
    }
  }
}

function pinOf({ ContentRange, ContentLength, ETag }: GetObjectCommandOutput, from: number): Pin {
  const range = /^bytes (\d+)-\d+\/(\d+)$/.exec(ContentRange ?? "");
  if (range && Number(range[1]) === from) return { size: Number(range[2]), etag: ETag };
  // A store may send a small object whole. Without an ETag it is more likely a proxy's error page.
  if (!range && ETag && from === 0 && ContentLength !== undefined && ContentLength <= PART_BYTES)
    return { size: ContentLength, etag: ETag };
  throw new WrongAnswer("the store did not send the range of bytes that was asked for");
}
