import type { Command } from "commander";
import { type DocumentOptions, withDocumentOptions } from "../document-options.ts";

export function defineCompare(program: Command): void {
  withDocumentOptions(program.command("compare"))
    .description("set two reports side by side: tabletop against real, or run against run")
    .argument("<a>", "a report's folder or its report.json: the tabletop, or the earlier run")
    .argument("<b>", "the report to hold against it")
    .addHelpText("after", "\nExample:\n  pgrehearse compare paper real --out comparison")
    .action(compare);
}

async function compare(first: string, second: string, options: DocumentOptions): Promise<void> {
  const [{ readReport }, { beliefFirst, compareReports }, { describeComparison }, { printDocument }] =
    await Promise.all([
      import("../../evidence/read-report.ts"),
      import("../../report/compare/comparison.ts"),
      import("../../report/compare/describe.ts"),
      import("../terminal/print-document.ts"),
    ]);
  const [a, b] = beliefFirst(await readReport(first), await readReport(second));
  const comparison = compareReports(a, b);
  await printDocument("compare", describeComparison(comparison, a, b), comparison, options);
}
