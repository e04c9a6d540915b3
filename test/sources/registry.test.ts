import { writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { hasWalArchive, ownedLocations, sourceSchema } from "../../src/sources/registry.ts";
import { test } from "../support/lab.ts";

const owned = (written) => ownedLocations(sourceSchema.parse(written));
const commands = { listBackups: "/bin/a", fetchBackup: "/bin/b", listWal: "/bin/c", fetchWal: "/bin/d" };

test("a source owns every mirror, on disk or in a bucket, and nothing else", async () => {
  const basebackup = { type: "basebackup", backups: ["/a", "S3://club/base"], wal: "/wal" };
  expect(await owned(basebackup)).toEqual(["/a", "s3://club/base", "/wal"]);
  expect(await owned({ type: "barman", path: "s3://club/main" })).toEqual(["s3://club/main"]);
  expect(await owned({ type: "command", ...commands, absentExitCode: 74 })).toEqual([]);
});

test("pgBackRest owns the repositories that its configuration describes", async ({ lab }) => {
  const source = { type: "pgbackrest", config: lab.path("pgbackrest.conf"), stanza: "club" };
  expect(await owned(source)).toEqual([]);
  const options = "repo1-path=/srv/one repo2-type=s3 repo2-s3-bucket=club repo2-path=/two repo3-host=vault";
  await writeFile(source.config, `[global]\n${options.replaceAll(" ", "\n")}\n`);
  expect(await owned(source)).toEqual(["/srv/one", "s3://club/two"]);
});

test("only pg_basebackup's output can lack a WAL archive", () => {
  const sources = [
    { type: "basebackup", backups: "/a" },
    { type: "basebackup", backups: "/a", wal: "/w" },
    { type: "barman", path: "/b" },
  ];
  expect(sources.map((written) => hasWalArchive(sourceSchema.parse(written)))).toEqual([false, true, true]);
});
