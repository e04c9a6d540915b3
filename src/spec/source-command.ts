import * as z from "zod";

export const commandSourceSchema = z.strictObject({ type: z.literal("command") });
