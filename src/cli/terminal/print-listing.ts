import type { Block } from "../../report/document.ts";
import { blocksToTerminal } from "../../report/terminal.ts";
import { screenOf } from "../../report/terminal-layout.ts";
import { jsonText } from "../../result/files.ts";

/** A command's result: `data` with `--json`, and otherwise the blocks that describe it. */
export function printListing(data: unknown, blocks: readonly Block[], json: boolean | undefined): void {
  process.stdout.write(json ? jsonText(data) : blocksToTerminal(blocks, screenOf(process.stdout)));
}
