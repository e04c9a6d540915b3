/** Words as a POSIX shell reads them back, each quoted only if it has to be. */
export function shellJoin(words: readonly string[]): string {
  return words.map((word) => (/^[\w@+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
