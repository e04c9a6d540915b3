export interface DataPoint {
  x: number;
  y: number;
}

/** A straight line, with the 95% confidence interval of its slope. */
export interface FittedLine {
  slope: number;
  low: number;
  high: number;
  /** A point that it passes through. */
  centre: DataPoint;
}

export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

/** The standard deviation, estimated from the median deviation so that one bad night does not widen it. */
export function spread(values: readonly number[]): number {
  const middle = median(values);
  return 1.4826 * median(values.map((value) => Math.abs(value - middle)));
}

/** Theil–Sen: the median of the slopes between all pairs, which outliers barely move. No two points may share an x. */
export function fitLine(points: readonly DataPoint[]): FittedLine {
  const slopes = Float64Array.from(
    points.flatMap((a, n) => points.slice(n + 1).map((b) => (b.y - a.y) / (b.x - a.x))),
  ).sort();
  const slope = median([...slopes]);
  const n = points.length;
  const halfWidth = 1.96 * Math.sqrt((n * (n - 1) * (2 * n + 5)) / 18);
  const rank = Math.max(0, Math.floor((slopes.length - halfWidth) / 2) - 1);
  const x = median(points.map((point) => point.x));
  return {
    slope,
    low: slopes[rank] ?? slope,
    high: slopes[slopes.length - 1 - rank] ?? slope,
    centre: { x, y: median(points.map((point) => point.y - slope * (point.x - x))) },
  };
}
