import { expect, test, vi } from "vitest";
import { localClusters } from "../../../src/postgres/debian-clusters.ts";
import { findConfig } from "../../../src/tasks/init/find-config.ts";

// Root, which may run these tests, finds no data directory closed.
vi.mock("../../../src/postgres/debian-clusters.ts");

const closed = (folder, archiveCommand) => ({ folder, isClosed: true, archiveCommand });
const INTO_ARCHIVE = "test ! -f /absent/wal/%f && cp %p '/absent/wal/%f'";

test.for([
  ["archives there", [closed("a", "cp %p /absent/wal2/%f"), closed("b", INTO_ARCHIVE)], {}, ["b", true]],
  [
    "has the stanza",
    [closed("a", "pgbackrest --stanza=club2 archive-push %p"), closed("b", "pgbackrest --stanza=club archive-push %p")],
    { source: { stanza: "club" } },
    ["b", true],
  ],
  ["is alone, and the backup archives to this disk", [closed("a")], { archiveCommand: INTO_ARCHIVE }, ["a", true]],
  ["is alone, and nothing ties it to the backup", [closed("a")], {}, ["a", false]],
  ["has a twin", [closed("a", INTO_ARCHIVE), closed("b", INTO_ARCHIVE)], {}, [undefined, false]],
  [
    "is known to be another",
    [{ ...closed("a", INTO_ARCHIVE), isClosed: false, systemId: "2" }],
    {},
    [undefined, false],
  ],
])("the configuration of a local cluster that %s", async ([, clusters, search, [folder, isSure]]) => {
  vi.mocked(localClusters).mockResolvedValue(clusters);
  const usual = { location: "/absent/base", source: { wal: "/absent/wal" }, systemId: "1", postgresMajor: 15 };
  expect(await findConfig({ ...usual, ...search })).toEqual({ folder, isSure });
});
