import type { SourceSpec } from "../spec/source.ts";
import type { Source, SourceContext } from "./source.ts";

/** Loads only the tool that the drill names. It reads nothing yet. */
export async function openSource(spec: SourceSpec, _context: SourceContext): Promise<Source> {
  throw new Error(`The ${spec.type} source is not built yet.`);
}
