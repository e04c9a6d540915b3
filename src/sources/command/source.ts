import type { SourceSpec } from "../../spec/source.ts";
import type { Source, SourceContext } from "../source.ts";

export async function openCommand(
  _spec: Extract<SourceSpec, { type: "command" }>,
  _context: SourceContext,
): Promise<Source> {
  throw new Error("The command source is not built yet.");
}
