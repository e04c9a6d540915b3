import * as z from "zod";
import { checkMirror, mirror, mirrored } from "./mirrors.ts";

export const barmanSchema = z
  .strictObject({
    type: z.literal("barman"),
    path: mirrored.describe("The server's folder or S3 prefix, which holds base/ and wals/; or a list of mirrors"),
    mirror,
  })
  .superRefine((source, context) => checkMirror(source.mirror, source.path, context));
