import type { Command } from "commander";

interface Flags {
  xid: string[];
  out?: string;
  json?: boolean;
}

export function defineSalvage(program: Command): void {
  program
    .command("salvage")
    .description("write SQL that undoes some transactions' damage and keeps later work")
    .argument("<drill>", "the drill file")
    .requiredOption("--xid <xid...>", "the transactions to undo, as bisect or transactions name them")
    .option("--out <dir>", "a new or empty folder for salvage.sql, conflicts.csv and the report")
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      `
Example:
  pgrehearse salvage drill.yaml --xid 741 742 --out salvage

Nothing is applied to production: read salvage/salvage.sql, then run it yourself with psql.`,
    )
    .action(action);
}

async function action(path: string, flags: Flags): Promise<void> {
  const drill = await (await import("../../drill/file/load.ts")).loadDrill(path);
  const { printSalvage } = await import("../print-salvage.ts");
  await printSalvage(drill, flags);
}
