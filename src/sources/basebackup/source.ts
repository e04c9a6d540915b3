import type { SourceSpec } from "../../spec/source.ts";
import type { Source, SourceContext } from "../source.ts";

export async function openBasebackup(
  _spec: Extract<SourceSpec, { type: "basebackup" }>,
  _context: SourceContext,
): Promise<Source> {
  throw new Error("The basebackup source is not built yet.");
}
