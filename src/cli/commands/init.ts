import type { Command } from "commander";
import { BUCKET_URL } from "../../storage/location.ts";
import type { InitFlags } from "../first-drill.ts";

export function defineInit(program: Command): void {
  program
    .command("init")
    .description("restore a repository once, and write a first drill file from its catalog")
    .argument("<location>", `a folder or ${BUCKET_URL} of backups, or a pgbackrest.conf`)
    .option("--out <file>", "the drill file to write", "drill.yaml")
    .option("--wal <location>", "pg_basebackup's WAL archive, if it is not in or beside the location")
    .option("--stanza <name>", "the pgBackRest stanza, if there are several")
    .option("--image <image>", "restore in this container image")
    .addHelpText("after", "\nExample:\n  pgrehearse init /var/backups/postgres && pgrehearse run drill.yaml")
    .action(async (location: string, flags: InitFlags) => {
      await (await import("../first-drill.ts")).writeFirstDrill(location, flags);
    });
}
