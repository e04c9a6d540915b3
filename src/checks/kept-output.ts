import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { looksSecret, redactWith } from "../core/secrets.ts";

export const KEPT_CHARACTERS = 256 * 1024;

/** What an application prints or answers may be row data, so it reaches the disk only with `keepOutput`. */
export class KeptOutput {
  text = "";
  private readonly file: string;

  constructor(
    kind: "command" | "service" | "http",
    private readonly spec: { name: string; keepOutput: boolean },
    private readonly secrets: readonly string[],
  ) {
    this.file = `${kind}-${spec.name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60)}.log`;
  }

  /** The end of a sentence that says where to read it. */
  get advice(): string {
    return this.spec.keepOutput ? `its output is in ${this.file}` : "set keepOutput: true to see what it printed";
  }

  add(text: string): void {
    this.text = (this.text + text).slice(-KEPT_CHARACTERS);
  }

  follow(stream: Readable): void {
    stream.setEncoding("utf8").on("data", (text: string) => this.add(text));
  }

  async save(folder: string): Promise<void> {
    if (this.spec.keepOutput) await appendFile(join(folder, this.file), redactWith(this.secrets, this.text));
  }
}

/** Those of a drill file's variables, headers or fields that may be secrets. */
export function secretsAmong(values: Record<string, unknown>): string[] {
  return Object.entries(values).flatMap(([name, value]) => {
    if (typeof value === "object") return secretsAmong({ ...value });
    return looksSecret(name, String(value)) ? [String(value)] : [];
  });
}
