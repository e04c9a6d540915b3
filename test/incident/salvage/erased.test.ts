import { writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { onAnyVersion } from "../../support/any-version.ts";
import { salvaged } from "./salvaged.ts";

const test = onAnyVersion();

test("no file has the rows that belonged to someone who was erased, even if their table has a new name", async ({
  lab,
}) => {
  await writeFile(lab.path("erased.csv"), "id\n1\n");
  await writeFile(lab.path("it's $a \\list.csv"), "number\n1\n");
  const erased = { type: "erased", column: "id", ledger: "./erased.csv" };
  const reapply = ["delete from visit where patient = any($1)"];
  const checks = [
    { ...erased, name: "deleted", table: "people" },
    { ...erased, name: "blanked", table: "patient", where: "name is not null", reapply },
    { ...erased, name: "viewed", table: "clients", column: "number", ledger: "./it's $a \\list.csv" },
  ];
  const { exitCode, printed, read, apply, rowsOf, xids } = await salvaged(
    lab,
    `create table person(id int primary key); insert into person values (1), (2);
    create table login(email text primary key, person int not null references person); insert into login values ('secret', 1), ('bob', 2);
    create table device(id int primary key, email text references login on delete cascade); insert into device values (1, 'secret'), (2, 'bob');
    create table diary(person int references person on delete cascade, page text); insert into diary values (1, 'secret'), (2, 'bob');
    create table patient(id int primary key, name text); insert into patient values (1, 'secret'), (2, 'bob');
    create table visit(id int primary key, patient int references patient, note text); insert into visit values (1, 1, 'secret'), (2, 2, 'bob');
    create table client(id int primary key, name text); insert into client values (1, 'secret'), (2, 'bob');
    create view named as select name, id as n from client; create view clients as select n as number from named;
    create view anyone as select id from client union select id from person`,
    [
      "!delete from login; delete from visit; delete from client; drop table diary",
      "delete from person where id = 1; update patient set name = null where id = 1; alter table person rename to people",
    ],
    { checks },
  );
  expect(exitCode, printed).toBe(0);
  for (const name of ["salvage.sql", "dropped.sql", "conflicts.csv"]) {
    expect(await read(name), name).not.toContain("secret");
    expect(await read(name), name).toContain("bob");
  }
  expect((await read("salvage.sql")).match(/bob/g)).toHaveLength(4);

  // Erasing bob now would leave no trace in production, which has lost his rows.
  await writeFile(lab.path("erased.csv"), "id\n1\n2\n");
  for (const name of ["salvage.sql", "dropped.sql"])
    await expect(apply(name), name).rejects.toThrow('The ledger of the check "deleted" has changed');
  expect(await rowsOf("client")).toBe("");
  await writeFile(lab.path("erased.csv"), "id\n1\n");
  await apply("salvage.sql");
  expect(await rowsOf("client")).toBe("(2,bob)");

  const onUnion = await lab.drill({ checks: [{ ...erased, name: "all", table: "anyone" }] });
  const refused = await lab.call(["salvage", onUnion, "--xid", ...xids]);
  expect([refused.exitCode, refused.printed]).toEqual([2, expect.stringContaining("is on the view anyone")]);
});
