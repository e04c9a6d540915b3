import type { SourceSpec } from "../../spec/source.ts";
import type { Source, SourceContext } from "../source.ts";

export async function openPgbackrest(
  _spec: Extract<SourceSpec, { type: "pgbackrest" }>,
  _context: SourceContext,
): Promise<Source> {
  throw new Error("The pgbackrest source is not built yet.");
}
