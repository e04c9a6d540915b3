import { equal } from "node:assert/strict";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CONTENTS_QUERY, contentsAt, describeContents } from "../history/model.ts";
import { Archive } from "../oracle/archive.ts";
import { nextSecond } from "./clock.ts";
import { start, upgrade } from "./clusters.ts";
import { detachStandby, fork, startStandby } from "./copies.ts";
import { DAMAGE_STEPS } from "./damage.ts";
import { segmentAt } from "./server.ts";
import { begin, commit, finish, locate } from "./transactions.ts";

const SERVER_STEPS = {
  start,
  upgrade,
  fork,
  detachStandby,
  commit,
  begin,
  finish,

  async restorePoint(_site, { record }, server) {
    await server.row(`select pg_create_restore_point('point-${record.id}')`);
    await locate(record, server);
  },

  async checkpoint(_site, { record }, server) {
    await server.row("checkpoint");
    await locate(record, server);
  },

  async switchSegment(_site, _step, server) {
    await server.row("select pg_switch_wal()");
    await server.waitForArchiver();
  },

  /** The backup stands still between its first file and its end, until the `backup` step. */
  async beginBackup(site, { record }, primary) {
    site.endBackup = await site.repository.beginBackup(record, primary);
  },

  async syncMirror(site, _step, server) {
    await server.waitForArchiver();
    await site.lab.sh("rsync", "-a", "--delete", `${site.lab.repo}/`, site.mirrorDir);
    site.mirror = new Archive(site.model, await site.repository.listArchive());
  },

  async backup(site, { record, timeline }, primary) {
    // A standby's backup begins at the last checkpoint that it replayed.
    if (record.endsOnStandby) await primary.row("checkpoint");
    const standby = record.standby ? await startStandby(site, timeline) : undefined;
    record.label = await (site.endBackup?.() ?? site.repository.backUp(record, primary, standby));
    site.endBackup = undefined;
    await standby?.stop();
    record.firstSegment = segmentAt(await primary.position("(pg_control_checkpoint()).redo_lsn"));
    await locate(record, primary);
    // On a primary, a backup ends by switching to a new segment.
    if (!record.endsOnStandby) record.segment--;
    await nextSecond();
  },

  async stop(_site, _step, server) {
    await server.waitForArchiver();
    await server.stop();
  },

  async crash(_site, { unfinishedId }, server) {
    await server.row(`begin; insert into ledger values (${unfinishedId}); checkpoint`);
    await server.waitForArchiver();
    await server.stop();
    await server.start();
  },

  async expire(site, step, server) {
    await server.waitForArchiver();
    await site.repository.expire(step);
  },

  async stopArchiver(_site, _step, server) {
    await server.waitForArchiver();
    await server.configure({ archive_command: "" });
    // Nothing tells when the archiver has read its settings.
    await sleep(300);
  },

  async startArchiver(site, { losesBacklog }, server) {
    for (const name of losesBacklog ? await server.unarchived() : [])
      await rename(join(server.statusDir, name), join(server.statusDir, name.replace(".ready", ".done")));
    await server.configure({ archive_command: site.repository.archiveCommand(server) });
    await server.waitForArchiver();
  },

  setClock: (site, { hours }) => site.clock.set(hours),

  async moment(_site, { moment, timeline }, server) {
    // The model is held to the real server, so that its own mistakes are not blamed on a drill.
    if (!moment.tornByDrop)
      equal(await server.value(CONTENTS_QUERY), describeContents(contentsAt(timeline, moment.tick)));
    moment.time = await server.value("select clock_timestamp()::text");
    if (moment.isTarget) await nextSecond();
  },
};

/** Plays the model's steps on real servers, stops all but a production that will be asked, and returns the archive. */
export async function play(site, { keepsProduction }) {
  const { steps, production } = site.model;
  for (const step of steps.filter(({ name }) => !DAMAGE_STEPS[name]))
    await SERVER_STEPS[step.name](site, step, site.serverOf.get(step.timeline));
  const primary = site.serverOf.get(production);
  await primary.waitForArchiver();
  const waiting = (await primary.unarchived()).filter((name) => /^\w{24}\.ready$/.test(name));
  const unarchived = waiting.map((name) => Number.parseInt(name.slice(16, 24), 16));
  site.model.archivedThrough = Math.min(segmentAt(await primary.position()), ...unarchived) - 1;
  await site.stopServers(keepsProduction && primary);

  return new Archive(site.model, await site.repository.listArchive());
}

/** Damages the repository as the model says, and tells `archive` so. */
export async function playDamage(site, archive) {
  for (const step of site.model.steps) await DAMAGE_STEPS[step.name]?.(site, step, archive);
  await site.repository.finish?.();
}
