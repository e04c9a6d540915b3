import * as z from "zod";

export const errorBudgetSchema = z.object({ totalMs: z.number(), share: z.number().nullable() });

export type ErrorBudget = z.infer<typeof errorBudgetSchema>;
