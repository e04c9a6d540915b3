import type { Command } from "commander";
import type { RestoreFlags } from "../restore.ts";

export function defineRestore(program: Command): void {
  program
    .command("restore")
    .description("the real recovery: leave a checked, durable, stopped data directory")
    .argument("<drill>", "a drill file")
    .requiredOption("--to <dir>", "a new or empty folder for the data directory")
    .option("--target <target>", "the point to recover to, instead of the file's")
    .option("--backup <label>", "start from this backup rather than the newest that fits")
    .option(
      "--tablespace <old=new>",
      "put a tablespace, given by oid, name or old path, in a new or empty folder; repeatable",
      (mapping: string, earlier: string[] = []) => [...earlier, mapping],
    )
    .option("--owner <user>", "as root, who is to own the files (default: postgres)")
    .option("--out <dir>", "a new or empty folder for the report (default: only the history)")
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      '\nExample:\n  pgrehearse restore drill.yaml --target "2027-01-02 14:09+03" --to /srv/postgres/recovered',
    )
    .action(async (path: string, flags: RestoreFlags) => {
      await (await import("../restore.ts")).restoreAndPrint(path, flags);
    });
}
