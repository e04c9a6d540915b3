import * as z from "zod";
import { path, text } from "./fields.ts";

export const pgbackrestSchema = z.strictObject({ type: z.literal("pgbackrest"), config: path, stanza: text });
