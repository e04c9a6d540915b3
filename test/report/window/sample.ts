import { sampleReport } from "../sample.ts";

const HOUR = 3_600_000;
export const WAL_LOSS = {
  name: "wal:000000010000000A00000017",
  code: "wal-corrupt",
  message: "000000010000000A00000017 is damaged.",
  foundAt: "2027-01-02T11:50:00.000000Z",
  accepted: null,
};

/** Each part is `[hours, state, other fields]`, oldest first. Together they end at `endsAt`. */
export function sampleWindow(
  parts = [[48, "proved"]],
  { status = "met", endsAt = "2027-01-02T11:40:00Z", ...rest } = {},
) {
  const limitMs = parts.reduce((sum, [hours]) => sum + Math.round(hours * HOUR), 0);
  let at = Date.parse(endsAt) - limitMs;
  const spans = parts.map(([hours, state, fields]) => {
    const from = new Date(at).toISOString();
    at += Math.round(hours * HOUR);
    const proof = state === "proved" && { backup: "monday", provedAt: "2027-01-01T03:00:00.000000Z" };
    return { from, to: new Date(at).toISOString(), state, ...proof, ...fields };
  });
  const lastGap = spans.findLastIndex(({ state }) => state === "lost" || state === "unproved");
  return {
    objective: { limitMs, status },
    provedFrom: spans.slice(lastGap + 1).find(({ state }) => state === "proved")?.from ?? null,
    restored: ["tuesday"],
    backups: ["monday", "tuesday"],
    reread: ["monday"],
    readSince: "2027-01-01T03:00:00.000000Z",
    spans,
    losses: [],
    durationMs: 720_000,
    isOutOfTime: false,
    ...rest,
  };
}

export function windowWithLoss(loss = WAL_LOSS, rest = {}) {
  const parts = [
    [24, "proved"],
    [0.01, "lost", { loss: loss.name }],
    [23.99, "proved"],
  ];
  return sampleWindow(parts, { status: loss.accepted === null ? "missed" : "met", losses: [loss], ...rest });
}

export function reportWith(window, rest = {}) {
  return sampleReport({ window, verdict: window.objective.status === "met" ? "passed" : "objective-missed", ...rest });
}
