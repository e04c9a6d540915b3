import { count, formatDuration } from "../../core/units.ts";
import type { WindowDigest, WindowLoss, WindowSpan } from "../../result/window.ts";
import { formatInstant, joined, listOf } from "../words.ts";

/** One sentence on how the window stands. */
export function describeWindow(window: WindowDigest): string {
  const { objective, provedFrom } = window;
  const name = `The recovery window of ${formatDuration(objective.limitMs)}`;
  if (objective.status === "met") return `${joined([`${name} is proved`, describeAccepted(window)])}.`;
  if (objective.status === "untested") return `${name} could not be judged.`;
  return provedFrom ? `${name} is proved only from ${formatInstant(provedFrom)}.` : `${name} is not proved.`;
}

export function describeAccepted({ losses }: WindowDigest): string | null {
  const accepted = losses.filter((loss) => loss.accepted !== null).length;
  return accepted > 0 ? `apart from ${count(accepted, "accepted loss", "accepted losses")}` : null;
}

/** What a loss means for whoever has to recover. */
export function describeLoss({ spans }: Pick<WindowDigest, "spans">, { name, standIn }: WindowLoss): string {
  const own = spans.filter(({ loss }) => loss === name);
  const last = own.at(-1);
  if (standIn) return `Its times can still be recovered from ${standIn}, with more WAL to replay.`;
  if (!last && name.startsWith("wal:")) return "It lies in a time that was lost already.";
  if (!last) return "No earlier backup is proved to serve in its place.";
  const timesThatAre = (state: WindowSpan["state"]): string =>
    listOf(own.filter((span) => span.state === state).map(describeTimes));
  const [lost, unproved] = [timesThatAre("lost"), timesThatAre("unproved")];
  const later = spans.slice(spans.indexOf(last) + 1);
  return joined(
    [
      lost && `${lost} can no longer be recovered.`,
      unproved && `${unproved} cannot be trusted.`,
      later.some(({ state }) => state === "proved") &&
        !later.some(({ loss }) => loss) &&
        "Later points are not affected.",
    ],
    " ",
  );
}

export function describeTimes({ from, to }: Pick<WindowSpan, "from" | "to">): string {
  return `${formatInstant(from)} to ${formatInstant(to)}`;
}
