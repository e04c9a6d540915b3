import * as z from "zod";
import { location } from "./fields.ts";

export const barmanSchema = z.strictObject({ type: z.literal("barman"), path: location });
