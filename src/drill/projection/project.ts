import { formatBytes, formatDuration } from "../../core/units.ts";
import { BUFFER_SHARE } from "../../recovery/server/settings.ts";
import { applicable } from "../../result/assumptions.ts";
import type { ProjectedRto, Projection, RecoveryExtent } from "../../result/projection.ts";
import type { Assumption, Phase } from "../../result/report.ts";
import { changesFor } from "./changes.ts";
import { LEAST_BYTES, type MeasuredWork } from "./rates.ts";

/** Up to this multiple of what was measured, a part needs no rate to speak of. */
const NEARLY_THE_SAME = 1.25;
/** WAL of less than this share of the data adds next to nothing to a recovery. */
const LITTLE_WAL = 0.05;
/** How far runs of the same work differ, and how much further for each tenfold that is projected. */
const [NOISE, PER_TENFOLD] = [0.15, 0.15];
/** Replay must write pages out once the data outgrows its buffers, and read them again from disk once it outgrows memory. */
const BEYOND_MEMORY = 2;
/** Scattered writes suffer all of that and appends next to none, so the likeliest replay lies half way, by ratio. */
const LIKELY_BEYOND_MEMORY = Math.sqrt(BEYOND_MEMORY);
const KEEPING_UP = 0.5;

/** How many times the measured base and WAL. */
export interface Scale {
  base: number;
  wal: number;
}

const AS_MEASURED: Scale = { base: 1, wal: 1 };

export interface ProjectionInput {
  work: MeasuredWork;
  extent: RecoveryExtent;
  phases: readonly Phase[];
  /** `tabletop.size`, or else what a backup of production would take up. */
  size: number | undefined;
  memoryBytes: number;
}

/** The RTO of a recovery that was not run, from the rates of one that was. */
export function project(input: ProjectionInput): { projection: Projection | null; assumptions: Assumption[] } {
  const { extent, size = 0 } = input;
  const { walBytes } = extent.worst;
  // One byte stands in for none, so that the worst point's WAL is a multiple of it.
  const work = { ...input.work, walBytes: input.work.walBytes || Math.min(1, walBytes) };
  const worstScale = worstScaleOf(work, extent);
  // A larger cluster is taken to write WAL in proportion. A backup from when it was smaller is no measure of that.
  const growth = size / (work.baseBytes * Math.max(1, worstScale.base));
  const sizeScale = growth > 1 ? { base: size / work.baseBytes, wal: worstScale.wal * growth } : null;
  const [worstLack, sizeLack] = [lackFor(work, worstScale), sizeScale && lackFor(work, sizeScale)];
  const worst = worstLack ? null : projectAt(work, worstScale, input.memoryBytes);
  const atSize = sizeScale && !sizeLack ? projectAt(work, sizeScale, input.memoryBytes) : null;
  const changes = changesFor(work, timeScale(work, atSize && sizeScale ? sizeScale : worstScale), input.phases);
  const share = work.replayMs / (extent.writtenInMs ?? Number.POSITIVE_INFINITY);
  return {
    projection: worst || atSize ? { basis: "projected", worst, atSize, changes } : null,
    assumptions: applicable({
      "replay-barely-keeps-up":
        work.walBytes >= LEAST_BYTES &&
        share >= KEEPING_UP &&
        `Production wrote this WAL in ${formatDuration(extent.writtenInMs ?? 0)}, and replaying it took ${formatDuration(work.replayMs)}. A recovery can take nearly as long as the time since its backup.`,
      "worst-unprojected":
        worstLack !== null &&
        worstScale.wal > NEARLY_THE_SAME &&
        walBytes >= LEAST_BYTES &&
        `The worst point needs ${formatBytes(walBytes)} of WAL, and ${worstLack}, too little to project from.`,
      "size-unprojected":
        !!sizeLack &&
        size > work.baseBytes * NEARLY_THE_SAME &&
        `Nothing is projected for ${formatBytes(size)}: ${sizeLack}.`,
    }),
  };
}

/** The point that needs the most WAL may start from so small a backup that this run's own point is worse. */
function worstScaleOf(work: MeasuredWork, { worst }: RecoveryExtent): Scale {
  const scale = { base: worst.baseScale, wal: Math.max(1, worst.walBytes / (work.walBytes || 1)) };
  return !lackFor(work, scale) && machineMsAt(work, scale) < machineMsAt(work, AS_MEASURED) ? AS_MEASURED : scale;
}

/** What the run did too little of to be scaled so, if anything. */
function lackFor({ restoredBytes, walBytes }: MeasuredWork, scale: Scale): string | null {
  if (restoredBytes < LEAST_BYTES && (scale.base > NEARLY_THE_SAME || walBytes < LEAST_BYTES))
    return `this recovery restored ${formatBytes(restoredBytes)}`;
  const needsRate = scale.wal > NEARLY_THE_SAME && scale.wal * walBytes > LITTLE_WAL * scale.base * restoredBytes;
  return needsRate && walBytes < LEAST_BYTES ? `this recovery replayed ${formatBytes(walBytes)}` : null;
}

/** A short replay is mostly the server's start, which no amount of WAL multiplies. */
function timeScale({ walBytes }: MeasuredWork, scale: Scale): Scale {
  return walBytes < LEAST_BYTES ? { ...scale, wal: 1 } : scale;
}

function machineMsAt(work: MeasuredWork, scale: Scale): number {
  return (work.fetchMs + work.dataMs) * scale.base + work.replayMs * timeScale(work, scale).wal;
}

function projectAt(work: MeasuredWork, scale: Scale, memoryBytes: number): ProjectedRto {
  const [measuredMs, machineMs] = [machineMsAt(work, AS_MEASURED), machineMsAt(work, scale)];
  const spread = 1 + NOISE + PER_TENFOLD * Math.log10(Math.max(1, machineMs / measuredMs));
  const outgrows = [memoryBytes * BUFFER_SHARE, memoryBytes].some(
    (room) => work.restoredBytes < room && work.restoredBytes * scale.base > room,
  );
  const total = (factor: number): number => Math.round(work.otherMs + machineMs * factor);
  const slowedMs = outgrows ? work.replayMs * timeScale(work, scale).wal * (LIKELY_BEYOND_MEMORY - 1) : 0;
  return {
    baseBytes: Math.round(work.baseBytes * scale.base),
    walBytes: Math.round(work.walBytes * scale.wal),
    ms: total(1) + Math.round(slowedMs),
    lowMs: total(1 / spread),
    highMs: total(spread * (outgrows ? BEYOND_MEMORY : 1)),
  };
}
