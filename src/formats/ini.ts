/** By section, then key. pgBackRest lets a key repeat for options that take a list. */
export type Ini = Map<string, Map<string, string[]>>;

/** The format of pgBackRest's configuration and manifests: no quoting, and `#` begins a comment only at a line's start. */
export function parseIni(text: string): Ini {
  const ini: Ini = new Map();
  let section = new Map<string, string[]>();
  for (const line of text.split("\n").map((written) => written.trim())) {
    const equals = line.indexOf("=");
    if (line.startsWith("[") && line.endsWith("]")) {
      section = ini.get(line.slice(1, -1)) ?? new Map();
      ini.set(line.slice(1, -1), section);
    } else if (equals > 0 && !line.startsWith("#")) {
      const key = line.slice(0, equals).trim();
      section.set(key, [...(section.get(key) ?? []), line.slice(equals + 1).trim()]);
    }
  }
  return ini;
}
