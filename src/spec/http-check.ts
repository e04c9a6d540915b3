import * as z from "zod";
import { messageOf } from "../core/errors.ts";
import { text } from "./fields.ts";
import { scalar } from "./program.ts";

/** Where a value that an earlier check captured goes. */
export const PLACEHOLDER = /\{\{([A-Za-z_]\w*)\}\}/g;

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const status = z.int().min(200).max(599);

const pattern = text.superRefine((written, context) => {
  try {
    new RegExp(written);
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

const headerValue = scalar.refine(
  (value) => /^[\t -~\x80-\xff]*$/.test(String(value)),
  "must be one line of Latin-1 text",
);

export const httpKeys = {
  url: text.describe("On the services' private network, such as http://localhost:8080/login"),
  method: text.regex(TOKEN, "must be a word such as POST").optional().describe("GET, or POST with a body or a form"),
  headers: z.record(z.string().regex(TOKEN), headerValue).default({}),
  body: z
    .union([z.string(), z.record(z.string(), z.unknown()), z.array(z.unknown())])
    .optional()
    .describe("Text is sent as it is; keys or a list are sent as JSON"),
  form: z.record(z.string(), scalar).optional().describe("Fields to send as a browser does"),
  expect: z
    .strictObject({
      status: z
        .union([status, z.array(status).min(1)])
        .optional()
        .describe("Any 2xx unless set"),
      contains: z
        .union([text, z.array(text).min(1)])
        .optional()
        .describe("Text that the body must hold"),
    })
    .prefault({}),
  capture: z
    .record(z.string().regex(/^[A-Za-z_]\w*$/), pattern)
    .default({})
    .describe("Regular expressions; later checks write {{name}} for what the first group matched"),
  keepOutput: z.boolean().default(false).describe("Save the answer beside the report"),
};

type HttpKeys = z.output<z.ZodObject<typeof httpKeys>>;

/** The names of the captured values that a check uses. */
export function placeholdersOf({ url, headers, body, form, expect }: HttpKeys): string[] {
  const written = JSON.stringify([url, headers, body, form, expect.contains]);
  return [...new Set([...written.matchAll(PLACEHOLDER)].map(([, name]) => name as string))];
}

/** Null unless it is an http or https URL. A placeholder may begin its path, but cannot be part of its host. */
export function parseHttpUrl(written: string): URL | null {
  const url = URL.parse(written.replace(PLACEHOLDER, "/"));
  return url && /^https?:$/.test(url.protocol) ? url : null;
}

export function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === "https:" ? 443 : 80));
}
