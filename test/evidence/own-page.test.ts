import { appendFile, chmod, mkdir, readdir, readFile, rename, stat, symlink, writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { writeOwnPage } from "../../src/evidence/own-page.ts";
import { test } from "../support/desk.ts";

const write = (desk, html, owners = []) => writeOwnPage(desk.path("site"), owners, "status.html", html);

test("a page replaces its earlier self, and keeps its mode and its neighbours", async ({ desk }) => {
  const page = desk.path("site/status.html");
  await write(desk, "first\n");
  await chmod(page, 0o644);
  await writeFile(desk.path("site/index.html"), "mine");
  await write(desk, "second\n");
  expect(await readFile(page, "utf8")).toMatch(/^second\n/);
  expect((await stat(page)).mode & 0o777).toBe(0o644);
  expect((await readdir(desk.path("site"))).sort()).toEqual(["index.html", "status.html"]);
});

test.for([
  ["somebody else's", (page) => writeFile(page, "mine")],
  ["empty", (page) => writeFile(page, "")],
  ["edited", (page) => appendFile(page, "a note")],
  ["a link", (page) => rename(page, `${page}.kept`).then(() => symlink(`${page}.kept`, page))],
])("a page that is %s is left alone", async ([, change], { desk }) => {
  const page = desk.path("site/status.html");
  await write(desk, "first\n");
  await change(page);
  const before = await readFile(page, "utf8");
  await expect(write(desk, "second\n")).rejects.toThrow("nothing is overwritten");
  expect(await readFile(page, "utf8")).toBe(before);
});

test("a page is not replaced inside a repository", async ({ desk }) => {
  await mkdir(desk.path("site"));
  await write(desk, "first\n");
  const owners = [{ source: { location: desk.path("site") } }];
  await expect(write(desk, "second\n", owners)).rejects.toThrow("lies in the repository");
});
