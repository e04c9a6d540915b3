import { join } from "node:path";
import { madeOnce } from "./made-once.ts";
import { HOST_MAJOR, runAsOwner } from "./programs.ts";

const WITHOUT_TEMPLATES = ["template0", "template1"].flatMap((name) => [
  `alter database ${name} is_template false`,
  `drop database ${name}`,
]);

/** A stopped cluster with an empty database `club`, made once a run. Small segments keep tests quick. */
export function templateFor(lab, { name, stock, user }) {
  const key = [lab.suite?.major ?? HOST_MAJOR, name, user, stock ? "stock" : "small"].join("-");
  return madeOnce(join(process.env.TEST_TEMPLATES ?? lab.root, key), async (dataDir) => {
    await lab.sh("initdb", "-N", "-k", "--wal-segsize=1", "-A", "trust", "-U", user, "-D", dataDir);
    // Recycled segments would be copied with every cluster.
    const options = `-k ${dataDir} -c listen_addresses= -c fsync=off -c wal_recycle=off`;
    await lab.sh("pg_ctl", "-D", dataDir, "-l", "/dev/null", "-o", options, "-w", "start");
    try {
      const statements = ["create database club", ...(stock ? [] : WITHOUT_TEMPLATES)];
      await lab.exec(["psql", "-h", dataDir, "-U", user, "-Xq", "-v", "ON_ERROR_STOP=1", "postgres"], {
        input: statements.join(";"),
      });
    } finally {
      await lab.sh("pg_ctl", "-D", dataDir, "stop");
    }
    // The catalogs do without their free space and visibility maps, which are a quarter of the files.
    if (!stock) await runAsOwner(["find", dataDir, "(", "-name", "*_fsm", "-o", "-name", "*_vm", ")", "-delete"]);
  });
}
