/** One line that cannot steer a terminal or reorder the text around it. */
export function escapeTerminal(text: string): string {
  return text.replace(/[\t\n\r\u2028\u2029]\s*/g, " ").replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

/** One line that stays text wherever it stands in GitHub's Markdown, a table cell included. */
export function escapeMarkdown(text: string): string {
  return (
    escapeTerminal(text)
      .trim()
      // An underscore inside a word is never emphasis, and column names are full of them.
      .replace(/[\\`*[\]<>|&~$#@]|(?<![\p{L}\d])_|_(?![\p{L}\d])|:(?=\/\/)|(?<=\bwww)\./giu, "\\$&")
      .replace(/^[-+=]|(?<=^\d{1,9})[.)](?= |$)/, "\\$&")
  );
}
