import { availableParallelism } from "node:os";
import { blameFile } from "../../backup/damage.ts";
import { requireListedStart } from "../../backup/identity.ts";
import type { RepositoryReader } from "../../backup/unpack/reader.ts";
import {
  type OpenFile,
  type TreeDestination,
  type TreeWriter,
  type WrittenTree,
  writeTree,
} from "../../backup/unpack/tree-writer.ts";
import { pushTar } from "../../backup/unpack/unpack-tar.ts";
import { inParallel } from "../../core/parallel.ts";
import { type ByteSink, type TarEntry, TarReader } from "../../formats/tar.ts";
import { DiskStorage } from "../../storage/disk.ts";
import type { Part, WalgBackup } from "./describe.ts";
import { applyIncrement } from "./increment.ts";
import { Inventory } from "./inventory.ts";
import { FILE_LIST } from "./layout.ts";
import { type Layer, planLayers } from "./plan.ts";

/** Each has a decompressor of its own. Four hide a bucket's latency; past eight, the one thread that writes is the limit. */
const PARALLEL_PARTS = Math.min(Math.max(availableParallelism(), 4), 8);

/** Writes a backup, given with those it builds on, newest first. Each delta's pages go straight into the files. */
export async function restoreChain(
  reader: RepositoryReader,
  chain: [WalgBackup, ...WalgBackup[]],
  destination: TreeDestination,
): Promise<WrittenTree> {
  const [{ backup, sentinel }] = chain;
  const layers = await planLayers(reader, chain, destination.wants);
  const written = await writeTree(backup.label, destination, null, async (writer) => {
    for (const { oid, location } of sentinel.tablespaces) writer.tablespace(oid, location);
    for (const layer of layers) await unpackLayer(reader, layer, writer, destination.wants !== undefined);
  });
  await requireListedStart(new DiskStorage(destination.dataDir), backup, reader.signal);
  const isListed = layers.every(({ list }) => list);
  return {
    ...written,
    verified: isListed ? { against: `${FILE_LIST} (names only)`, hasChecksums: false, files: null } : null,
  };
}

/** A whole restore reads even a tar that it takes nothing from, because WAL-G's own would fail on it. */
async function unpackLayer(
  reader: RepositoryReader,
  layer: Layer,
  writer: TreeWriter,
  skipsUnwanted: boolean,
): Promise<void> {
  const { member, list } = layer;
  const inventory = new Inventory(layer);
  const unpackPart = (part: Part, signal: AbortSignal): Promise<void> =>
    writer.batched((open) =>
      blameFile(member.backup.label, part.path, async () => {
        const tar = new TarReader((entry) => place(entry, part, layer, inventory, writer, open));
        await pushTar({ ...reader, signal }, part.path, tar);
        if (inventory.isStreamed) tar.endUnmarked();
        else tar.end();
      }),
    );
  // It comes first, since it tells how the backup was taken.
  await unpackPart(member.controlPart, reader.signal);
  const parts = member.parts.filter(({ name }) => !skipsUnwanted || (list?.parts.get(name)?.isWanted ?? true));
  const largestFirst = parts.sort((a, b) => b.size - a.size);
  await inParallel(largestFirst, PARALLEL_PARTS, reader.signal, unpackPart);
  inventory.requireComplete((path) => writer.wants(path));
}

function place(
  entry: TarEntry,
  part: Part,
  layer: Layer,
  inventory: Inventory,
  writer: TreeWriter,
  open: OpenFile,
): ByteSink | null {
  const path = layer.names.pathOf(entry.path);
  // Asked first, because it refuses a path that leads outside.
  const isWanted = path !== null && writer.wants(path);
  const isFirstCopy = inventory.note(entry, path, part);
  if (path === null || !isFirstCopy) return null;
  if (entry.kind === "folder" && layer.inherited === null) writer.folder(path);
  if (entry.kind !== "file" || !isWanted || layer.inherited?.has(path) === false) return null;
  if (layer.list?.stored.get(path) === "increment") return applyIncrement(writer, path, entry.size);
  return open(path, entry.size, (entry.mode & 0o100) !== 0);
}
