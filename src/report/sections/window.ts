import type { RecoveryWindow, WindowLoss, WindowSpan } from "../../result/window.ts";
import { formatInstant, joined, listOf } from "../words.ts";

/** What a loss means for whoever has to recover. */
export function describeLoss({ spans }: RecoveryWindow, { name }: WindowLoss): string {
  const own = spans.filter(({ loss }) => loss === name);
  const last = own.at(-1);
  if (!last)
    return "Its times can still be recovered from an earlier backup, with more WAL to replay, if that is proved.";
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

function describeTimes({ from, to }: WindowSpan): string {
  return `${formatInstant(from)} to ${formatInstant(to)}`;
}
