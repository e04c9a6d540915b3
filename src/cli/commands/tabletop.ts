import type { Command } from "commander";

export function defineTabletop(program: Command): void {
  program
    .command("tabletop")
    .description("test the objectives against what the team believes; restores nothing")
    .argument("<drill>", "the drill file")
    .option("--out <dir>", "a new or empty folder for the report")
    .option("--json", "print the report as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse tabletop drill.yaml --out paper")
    .action(tabletop);
}

async function tabletop(path: string, options: { out?: string; json?: boolean }): Promise<void> {
  const drill = await (await import("../../drill/file/load.ts")).loadDrill(path);
  const [{ runTabletop }, { perform }] = await Promise.all([
    import("../../tasks/tabletop/tabletop.ts"),
    import("../perform.ts"),
  ]);
  await perform(drill, options, async (run) => [await runTabletop(run, drill)]);
}
