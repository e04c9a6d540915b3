import type { SourceSpec } from "../../spec/source.ts";
import type { Source, SourceContext } from "../source.ts";

export async function openBarman(
  _spec: Extract<SourceSpec, { type: "barman" }>,
  _context: SourceContext,
): Promise<Source> {
  throw new Error("The barman source is not built yet.");
}
