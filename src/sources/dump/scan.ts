import { basename, dirname } from "node:path";
import type { DamagedBackup } from "../../backup/catalogue.ts";
import { coldBackup, requireWarm } from "../../backup/cold.ts";
import type { Dump, DumpListing } from "../../backup/dump/dump.ts";
import { seriesOf } from "../../backup/dump/names.ts";
import type { DumpSighting } from "../../backup/dump/sighting.ts";
import { inParallel } from "../../core/parallel.ts";
import { decompress } from "../../formats/compression/decompress.ts";
import { ANY_SUFFIX, peek } from "../../formats/compression/detect.ts";
import { MalformedData } from "../../formats/malformed.ts";
import type { Assumption } from "../../result/report.ts";
import { AbsentFile, ColdObject, type FileFacts, type Storage, within } from "../../storage/storage.ts";
import { describeCold, describeLeftOut } from "../shared/left-out.ts";
import { findIncomplete } from "./contents.ts";
import { ConvertedAsText, unconvertedHeadOf } from "./converted.ts";
import { type DumpDate, dateOf, GZIP_HEADER_BYTES, gzipTimeOf } from "./dating.ts";
import { type DumpHead, identify, isDirectoryFile, ofArchive, TAR_SCRIPT, TOC, wrappingOf } from "./identify.ts";
import { dateByContent } from "./sightings.ts";
import { pairScripts } from "./two-scripts.ts";

const BEING_WRITTEN = /(?:^|\/)\.|\.(?:tmp|temp|part|partial|in-?progress)(?:$|\/)/i;
const BESIDE_DUMPS = /\.(?:log|err|txt|md|md5|sha\d*|sha\d+sum|sig|json|ya?ml|sh)$/i;
const ENCRYPTED = /\.(?:gpg|pgp|asc|age|enc|aes)$/i;
const NOT_A_DUMP = "it does not begin as a dump does";
const MUST_BE_DUMP = new RegExp(String.raw`\.(?:dump|dmp|pgdump|pg_dump|backup|custom|pgc)${ANY_SUFFIX}?$`, "i");

/** A file, or a folder in the directory format. */
export interface StoredDump extends FileFacts {
  path: string;
  /** Of a folder: its files' paths. */
  files?: string[];
  largest?: { path: string; size: number };
}

export interface DumpScan extends DumpListing {
  stored: Map<string, StoredDump>;
  leftOut: Assumption[];
}

type Finding =
  | { dump: Dump & DumpDate }
  | { damaged: DamagedBackup }
  | { wrapped: DamagedBackup }
  | { other: "no-dump" | "removed" };

/** `only` is the one file to look at, if the drill names a file. */
export async function scanDumps(
  storage: Storage,
  { only, timezone, earlier = [] }: { only?: string; timezone?: string; earlier?: readonly DumpSighting[] },
  signal: AbortSignal,
): Promise<DumpScan> {
  const all = await findCandidates(storage, only, signal);
  const labelOf = ({ path }: StoredDump): string => path || basename(storage.location);
  const byLabel = new Map(all.map((stored) => [labelOf(stored), stored]));
  const findings = await inParallel(all, 8, signal, async (stored, lane): Promise<Finding> => {
    const label = labelOf(stored);
    let head: DumpHead | string | null = null;
    const date = (head: DumpHead | null): DumpDate => dateOf(label, head, stored.modifiedAt, timezone);
    try {
      const isUnreadable = ENCRYPTED.test(label);
      // Beside the dump itself, that is its signature or a copy.
      if (isUnreadable && byLabel.has(label.replace(ENCRYPTED, ""))) return { other: "no-dump" };
      if (isUnreadable)
        return { damaged: { label, problem: "it is encrypted.", takenAt: date(null).order, isUnreadable } };
      head = await readHead(storage, stored, lane);
      if (typeof head === "string")
        return { wrapped: { label, problem: `it is ${head}.`, takenAt: date(null).order, isUnreadable: true } };
      if (!head) return { other: "no-dump" };
      if (stored.largest) await requireWarm(storage, [stored.largest], lane);
      const { format, database, postgresMajor } = head;
      return { dump: { label, format, database, postgresMajor, ...date(head), storedBytes: stored.size } };
    } catch (error) {
      if (error instanceof AbsentFile) return { other: "removed" };
      if (error instanceof ColdObject)
        return { damaged: coldBackup(label, error, date(typeof head === "string" ? null : head).takenAt) };
      if (!(error instanceof MalformedData)) throw error;
      const hint = error instanceof ConvertedAsText ? error.hint : undefined;
      return { damaged: { label, problem: `${error.message}.`, hint, takenAt: date(null).order } };
    }
  });
  const named = (kind: string): string[] =>
    all.filter((_, at) => (findings[at] as { other?: string }).other === kind).map(labelOf);
  const storedOf = (label: string): StoredDump => byLabel.get(label) as StoredDump;
  const asFiled = findings
    .flatMap((finding) => ("dump" in finding ? finding.dump : []))
    .sort((a, b) => b.order - a.order || (a.label < b.label ? 1 : -1));
  const { dumps: dated, sightings } = await dateByContent(storage, asFiled, { storedOf, earlier }, signal);
  const found = dated.sort((a, b) => b.order - a.order);
  const series = new Set(found.map(({ label }) => seriesOf(label)));
  // A job that failed may leave its error message under the dump's name.
  const failed = named("no-dump").filter((label) => series.has(seriesOf(label)));
  const asDamaged = (label: string): DamagedBackup => {
    return { label, problem: `${NOT_A_DUMP}.`, takenAt: dateOf(label, null, storedOf(label).modifiedAt).order };
  };
  const read = ({ label }: Dump, lane: AbortSignal): AsyncIterable<Buffer> => {
    const { path, files } = storedOf(label);
    return decompress(storage.read(files ? within(path, TOC) : path, lane));
  };
  const lacking = await findIncomplete(found, read, signal);
  const whole = found.filter((dump) => !lacking.has(dump));
  const halves = [...lacking].map(([dump, contents]) => ({ ...dump, ...contents }));
  const dumps = whole.length > 0 ? whole : pairScripts(halves).sort((a, b) => b.takenAt - a.takenAt);
  const used = new Set(dumps.flatMap(({ label, schemaLabel }) => [label, schemaLabel]));
  const incomplete = halves.filter(({ label }) => !used.has(label));
  const wrapped = findings.flatMap((finding) => ("wrapped" in finding ? finding.wrapped : []));
  // Beside other jobs' dumps these are likely copies. Otherwise they may be sound, and no older dump may stand in.
  const unopened = wrapped.filter(({ label }) => dumps.length === 0 || series.has(seriesOf(label)));
  const damaged = findings.flatMap((finding) => ("damaged" in finding ? finding.damaged : []));
  return {
    dumps,
    damaged: [...damaged, ...failed.map(asDamaged), ...unopened],
    incomplete,
    growing: [],
    sightings,
    stored: byLabel,
    leftOut: [
      ...describeLeftOut(
        "not-a-backup",
        named("no-dump").filter((label) => !failed.includes(label)),
        "pg_dump did not write them",
      ),
      ...describeLeftOut(
        "dump-without-rows",
        incomplete.map(({ label }) => label),
        "they do not hold both tables and their rows",
      ),
      ...describeLeftOut(
        "dump-unreadable",
        wrapped.map(({ label }) => label),
        "they are zip files, tars of other files, or UTF-16",
      ),
      ...describeCold(damaged),
      ...describeLeftOut("backup-removed", named("removed"), "they were no longer there to be read"),
    ],
  };
}

/** Since it was listed. */
export async function hasChanged(storage: Storage, listed: StoredDump, signal: AbortSignal): Promise<boolean> {
  const { path, files, size } = listed;
  const found = await findCandidates(storage, files ? undefined : path, signal, path);
  return found.find((each) => each.path === path)?.size !== size;
}

async function findCandidates(
  storage: Storage,
  only: string | undefined,
  signal: AbortSignal,
  folder = "",
): Promise<StoredDump[]> {
  const facts = only === undefined ? null : await storage.stat(only, signal);
  if (only !== undefined) return facts ? [{ path: only, ...facts }] : [];
  const found = new Map<string, StoredDump>();
  for await (const page of storage.walk(folder, signal)) {
    for (const { path, kind, size, modifiedAt } of page) {
      if (kind !== "file" || BEING_WRITTEN.test(path) || BESIDE_DUMPS.test(path)) continue;
      const owner = isDirectoryFile(path) ? dirname(path).replace(/^\.$/, "") : path;
      const stored: StoredDump = found.get(owner) ?? {
        path: owner,
        size: 0,
        modifiedAt,
        files: owner === path ? undefined : [],
      };
      if (stored.files && size > (stored.largest?.size ?? 0)) stored.largest = { path, size };
      found.set(owner, { ...stored, size: stored.size + size, modifiedAt: Math.max(stored.modifiedAt, modifiedAt) });
      stored.files?.push(path);
    }
  }
  for (const { path, files } of found.values()) {
    const script = within(path, TAR_SCRIPT);
    if (files && found.delete(script)) files.push(script);
  }
  return [...found.values()];
}

/** A string says why a dump cannot be got at. */
async function readHead(
  storage: Storage,
  { path, files }: StoredDump,
  signal: AbortSignal,
): Promise<DumpHead | string | null> {
  const toc = within(path, TOC);
  if (files && !files.includes(toc)) throw new MalformedData(`it has no ${TOC}`);
  const { head: raw, chunks } = await peek(storage.read(files ? toc : path, signal), GZIP_HEADER_BYTES);
  const start = await unconvertedHeadOf(chunks);
  const head = files ? ofArchive(start, "directory") : (identify(start) ?? wrappingOf(start));
  if (!head && MUST_BE_DUMP.test(path)) throw new MalformedData(NOT_A_DUMP);
  return head && typeof head === "object" ? { ...head, compressedAt: gzipTimeOf(raw) } : head;
}
