import type { SourceSpec } from "../spec/source.ts";
import type { Source, SourceContext } from "./source.ts";

/** Loads only the tool that the drill names. It reads nothing yet. */
export async function openSource(spec: SourceSpec, context: SourceContext): Promise<Source> {
  switch (spec.type) {
    case "basebackup":
      return (await import("./basebackup/source.ts")).openBasebackup(spec);
    case "pgbackrest":
      return (await import("./pgbackrest/source.ts")).openPgbackrest(spec, context);
    case "barman":
      return (await import("./barman/source.ts")).openBarman(spec);
    case "command":
      return (await import("./command/source.ts")).openCommand(spec, context);
  }
}
