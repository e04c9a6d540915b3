import type { Command } from "commander";
import { exampleBucketUrl } from "../../storage/location.ts";
import type { HistoryFlags } from "../show-history.ts";

export function defineHistory(program: Command): void {
  program
    .command("history")
    .description("trends, regressions, a forecast and a dashboard over past runs; or a period's evidence")
    .argument("[place...]", "folders or bucket URLs that hold reports, or drill files (default: this user's history)")
    .option("--drill <name>", "only this drill")
    .option("--json", "print the result as JSON")
    .option("--out <dir>", "a new or empty folder for the dashboard or the bundle")
    .option("--from <date>", "export the evidence from this day or time on, as one bundle")
    .option("--to <date>", "export the evidence up to and including this day or time")
    .option("--signing-key <file>", "sign the bundle with this Ed25519 private key")
    .addHelpText(
      "after",
      `
Examples:
  pgrehearse history
  pgrehearse history ${exampleBucketUrl("evidence/drills")} --from 2027-01-01 --to 2027-03-31 --out q1`,
    )
    .action(async (places: string[], flags: HistoryFlags) => {
      const { showHistory } = await import("../show-history.ts");
      await showHistory(places, flags);
    });
}
