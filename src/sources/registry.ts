import { type SourceSpec, sourceSchema } from "../spec/source.ts";
import type { Source, SourceContext } from "./source.ts";

export { type SourceSpec, sourceSchema };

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

/** The absolute paths and bucket URLs that hold the repository. Nothing may be written in or below them. */
export async function ownedLocations(spec: SourceSpec): Promise<string[]> {
  const values: unknown[] = Object.values(spec).flat();
  if (spec.type === "pgbackrest") {
    const { readRepositories } = await import("./pgbackrest/config.ts");
    // A configuration that cannot be read is reported by the run itself.
    values.push(...(await readRepositories(spec, process.env).catch(() => [])).map(({ localPath }) => localPath));
  }
  return values.filter((value) => typeof value === "string" && value.startsWith("/")) as string[];
}
