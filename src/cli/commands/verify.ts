import type { Command } from "commander";

export function defineVerify(program: Command): void {
  program
    .command("verify")
    .description("prove that a run's evidence, or a bundle of it, is unaltered")
    .argument("<dir>", "a report's folder, the --out of several drills, or a bundle")
    .option(
      "--key <file>",
      "a public key that must have signed it; repeat it for several",
      (file: string, earlier: string[] = []) => [...earlier, file],
    )
    .option("--json", "print the result as JSON")
    .addHelpText("after", "\nExample:\n  pgrehearse verify report --key signer.pub\n\nExit status: 0 unaltered, 1 not.")
    .action(async (dir: string, flags: { key?: string[]; json?: boolean }) => {
      const { verifyAndPrint } = await import("../verification.ts");
      await verifyAndPrint(dir, flags);
    });
}
