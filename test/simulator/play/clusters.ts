import { nextSecond } from "./clock.ts";
import { BIN } from "./server.ts";
import { createLedger, initdb } from "./template.ts";

async function startCluster(site, server, timeline) {
  timeline.number = 1;
  site.serverOf.set(timeline, server);
  await site.repository.adopt(server, timeline.cluster);
  await server.configure({ archive_command: site.repository.archiveCommand(server) });
  await server.start();
}

export async function start(site, { timeline }) {
  const server = site.addServer();
  await site.lab.sh("cp", "-a", site.origins[1], server.dataDir);
  await startCluster(site, server, timeline);
}

function pgUpgrade(site, old, server) {
  const noArchive = "-c archive_mode=off -c wal_keep_size=0";
  const folders = ["-b", BIN, "-B", BIN, "-d", old.dataDir, "-D", server.dataDir];
  return site.run(["pg_upgrade", "-N", "-Upostgres", ...folders, "-o", noArchive, "-O", noArchive], {
    cwd: site.lab.root,
  });
}

/** Moves the data to a new cluster, which archives to the same place. */
export async function upgrade(site, { timeline, source, by }) {
  const [old, server] = [site.serverOf.get(source), site.addServer()];
  await old.stop("SIGINT");
  await nextSecond();
  await initdb(server.dataDir, site.env);
  await (by === "pg_upgrade" ? pgUpgrade(site, old, server) : createLedger(server, timeline.carried.ids));
  site.origins[2] = site.lab.path("origin2");
  await site.lab.sh("cp", "-a", server.dataDir, site.origins[2]);
  await startCluster(site, server, timeline);
}
