import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readCsv } from "../../src/formats/csv.ts";

const folder = mkdtempSync(join(tmpdir(), "csv-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function read(
  text,
  columns = { id: { names: ["user id"] }, note: { names: ["note"], optional: true } },
  options = {},
) {
  writeFileSync(join(folder, "file.csv"), text);
  const rows = [];
  for await (const row of readCsv(join(folder, "file.csv"), columns, options)) rows.push(row);
  return rows;
}

test.each([
  ["commas", 'user_id,note\n1,"a, b"\n2,\n'],
  ["semicolons and a hint for Excel", "sep=;\r\nnote;User ID\r\na, b;1\r\n;2"],
  ["tabs, a byte-order mark and old Mac line ends", "\uFEFFuserId\tnote\r1\ta, b\r2\r"],
  ["UTF-16, as Excel saves Unicode text", Buffer.from("\uFEFFuser_id\tnote\r\n1\ta, b\r\n2\t\r\n", "utf16le")],
  ["a title, blank rows and padding", 'User id\n,,\n user_id , note ,\n 1 , "a, b" ,\n,,\n\n# later\n2,,\n'],
  ["a repeated header", 'user_id,note\n1,"a, b"\nuser_id,note\n2,\n'],
])("a table with %s reads the same", async (_, text) => {
  expect((await read(text)).map(({ cells }) => cells)).toEqual([
    { id: "1", note: "a, b" },
    { id: "2", note: "" },
  ]);
});

test("lines are counted through titles, blank rows and cells of several lines", async () => {
  const rows = await read('Title\n\nuser_id,note\n1,"a\nb"\n\n2,c\n');
  expect(rows.map(({ line }) => line)).toEqual([4, 7]);
});

test("a bare list needs no header", async () => {
  const rows = await read("1;;\n2;;\n", { id: { names: ["id"] } }, { bareList: true });
  expect(rows.map(({ cells }) => cells.id)).toEqual(["1", "2"]);
});

test.each([
  ["usr_id,note\n1,a\n", 'no header row has a column named "user id"; the nearest is "usr_id"'],
  ["user_id,User ID\n1,2\n", "file.csv:1: two columns are named"],
  ["user_id,note\n1,a,b\n", "file.csv:2: this row has 3 cells"],
  ['user_id,note\n1,"a\n2,b\n', "Quote Not Closed"],
  ["PK\x03\x04\0\0", "save it as CSV"],
])("%j is refused with its cause", async (text, message) => {
  await expect(read(text)).rejects.toThrow(message);
});
