import * as z from "zod";
import { location, positiveInteger } from "./fields.ts";

/** One location, or a list of copies of the same repository. */
export const mirrored = z.union([location.transform((only) => [only]), z.array(location).min(1)]);

export const mirror = positiveInteger
  .optional()
  .describe("Which of the listed copies drills read, counting from 1; otherwise they take them in turn");

/** For a `superRefine` of a source that has `mirror`. */
export function checkMirror(wanted: number | undefined, copies: readonly string[], context: z.RefinementCtx): void {
  if (wanted === undefined || wanted <= copies.length) return;
  context.addIssue({
    code: "custom",
    path: ["mirror"],
    message: `must be at most ${copies.length}, the number of copies listed`,
  });
}
