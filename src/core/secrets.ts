/** Process-wide, because a secret learnt by one drill must not show in another's output either. */
const hidden = new Map<string, string>();

const SHORTEST = 4;
const SECRET_NAME = /PASS(?:WORD|PHRASE)?$|SECRET|TOKEN$|CONNECTION_STRING$|_KEY$/i;

const SECRET_PATTERNS: [RegExp, string][] = [
  [/(:\/\/[^\s/:@]*:)[^\s/]+@/g, "$1***@"],
  [
    /(\b[\w-]{0,40}(?:password|passphrase|secret|token|cipher-pass|accountkey|azure_storage_(?:access_)?key|sharedaccesssignature)[\w-]{0,40}\s*=\s*)('(?:\\.|[^'\\])*'|"[^"]*"|[^\s"']+)/gi,
    "$1***",
  ],
  // What makes a signed URL work, also as HTML and a second round of URL encoding write it.
  [/((?:[?&]|&amp;|%26|%3F)(?:sig|(?:x-\w+-)?signature)(?:=|%3D))[^\s&"'<]+/gi, "$1***"],
];

/** From now on `redact` replaces this value. Very short values are left, or ordinary words would vanish. */
export function hideValue(value: string, shownAs = "***"): void {
  if (value.length >= SHORTEST) hidden.set(value, shownAs);
}

/** For a process that runs unrelated commands one after another. */
export function forgetSecrets(): void {
  hidden.clear();
}

/** Hides the values of the variables whose names say that they are secrets, such as PGPASSWORD. */
export function hideSecretVariables(env: NodeJS.ProcessEnv): void {
  for (const [name, value = ""] of Object.entries(env)) if (SECRET_NAME.test(name)) hideValue(value);
}

/** A short value under a harmless name is likely a common word, which hiding would remove from every sentence. */
export function looksSecret(name: string, value: string): boolean {
  return /pass|secret|token|key|credential|auth|hook|connection_string/i.test(name) || value.length >= 10;
}

/** Every free text passes through here on its way to a log, a report or the terminal. */
export function redact(text: string): string {
  return redactWith([], text);
}

/** Also hides values that may be common words, and so cannot be hidden everywhere. */
export function redactWith(also: readonly string[], text: string): string {
  const spellings = also.flatMap((value) => [value, encodeURIComponent(value), JSON.stringify(value).slice(1, -1)]);
  const own = spellings.filter(({ length }) => length >= SHORTEST).map((value) => [value, "***"] as const);
  let result = text;
  for (const [value, shownAs] of [...hidden, ...own].sort(([a], [b]) => b.length - a.length)) {
    result = result.replaceAll(value, () => shownAs);
  }
  return SECRET_PATTERNS.reduce((so, [pattern, replacement]) => so.replace(pattern, replacement), result);
}
