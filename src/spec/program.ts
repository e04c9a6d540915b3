import * as z from "zod";
import { path, text } from "./fields.ts";

export const commandLine = z.union([text, z.array(text).min(1)]);
export type CommandLine = z.output<typeof commandLine>;

export const scalar = z.union([z.string(), z.number(), z.boolean()]);

/** The keys that a `command` check and a service share. */
export const programKeys = {
  image: text.optional().describe("Container image to run it in"),
  files: z.array(path).default([]).describe("Files and folders to show in its working folder"),
  env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), scalar).default({}),
  keepOutput: z.boolean().default(false).describe("Save what it prints beside the report"),
};

export function argvOf(command: CommandLine): string[] {
  return typeof command === "string" ? ["sh", "-c", command] : command;
}

export function asTexts(values: Record<string, z.output<typeof scalar>>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, String(value)]));
}
