import * as z from "zod";
import { checkMirror, mirror, mirrored } from "./mirrors.ts";
import { barmanSchema } from "./source-barman.ts";
import { commandSourceSchema } from "./source-command.ts";
import { pgbackrestSchema } from "./source-pgbackrest.ts";

const basebackup = z
  .strictObject({
    type: z.literal("basebackup"),
    backups: mirrored.describe("One pg_basebackup or a folder of them; or a list of mirrors"),
    wal: mirrored.optional().describe("The WAL archive; or a list with one for each mirror"),
    mirror,
  })
  .superRefine(({ backups, wal, mirror: wanted }, context) => {
    checkMirror(wanted, backups, context);
    if (wal === undefined || wal.length === 1 || wal.length === backups.length) return;
    context.addIssue({ code: "custom", path: ["wal"], message: "must be one archive, or one for each of `backups`" });
  });

export const sourceSchema = z.discriminatedUnion("type", [
  basebackup,
  pgbackrestSchema,
  barmanSchema,
  commandSourceSchema,
]);
export type SourceSpec = z.output<typeof sourceSchema>;
