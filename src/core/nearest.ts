import { closest } from "fastest-levenshtein";

/** The candidate most like a misspelt word, or undefined if there are none. Letter case counts for nothing. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  if (candidates.length === 0) return undefined;
  const lowered = candidates.map((candidate) => candidate.toLowerCase());
  return candidates[lowered.indexOf(closest(word.toLowerCase(), lowered))];
}
