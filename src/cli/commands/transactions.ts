import type { Command } from "commander";
import type { TransactionsFlags } from "../print-transactions.ts";

export function defineTransactions(program: Command): void {
  program
    .command("transactions")
    .description("list the commits in a time range that touched a table")
    .argument("<drill>", "the drill file")
    .option("--table <name...>", "as in the catalog, such as booking or Sales.Order (default: every table)")
    .option("--from <target>", "the start of the range (default: the newest backup before its end)")
    .option("--to <target>", "its end (default: latest)")
    .option("--database <name>", "the tables' database (default: the drill's)")
    .option("--json", "print a JSON array")
    .option("--out <dir>", "a new or empty folder for transactions.json")
    .addHelpText(
      "after",
      `
Example:
  pgrehearse transactions drill.yaml --table booking --from "2027-01-02 14:05+03" --to "2027-01-02 14:15+03"`,
    )
    .action(async (path: string, flags: TransactionsFlags) => {
      const { printTransactions } = await import("../print-transactions.ts");
      await printTransactions(path, flags);
    });
}
