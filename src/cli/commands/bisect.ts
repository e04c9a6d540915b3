import type { Command } from "commander";

interface Flags {
  check: string;
  from?: string;
  to?: string;
  out?: string;
  json?: boolean;
}

export function defineBisect(program: Command): void {
  program
    .command("bisect")
    .description("find the transaction that broke a check")
    .argument("<drill>", "the drill file")
    .requiredOption("--check <name>", "the check that fails")
    .option("--from <target>", "search only after this point (default: as far back as it takes)")
    .option("--to <target>", "search only up to this point (default: latest)")
    .option("--out <dir>", "a new or empty folder for the report")
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      `
Example:
  pgrehearse bisect drill.yaml --check "one seat each" --from "3h ago"

Exit status: 0 found, 1 the check never fails or never passed, 2 bad input, 4 this machine could not run it.`,
    )
    .action(action);
}

async function action(path: string, flags: Flags): Promise<void> {
  const drill = await (await import("../../drill/file/load.ts")).loadDrill(path);
  const [{ bisect }, { parseBounds }, { perform }] = await Promise.all([
    import("../../tasks/bisect/bisect.ts"),
    import("../../tasks/incident/range.ts"),
    import("../perform.ts"),
  ]);
  const request = { ...parseBounds(flags), check: flags.check };
  await perform(drill, flags, async (run) => [await bisect(run, drill, request)]);
}
