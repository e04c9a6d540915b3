import { isMap, isScalar, isSeq, type YAMLMap } from "yaml";
import { UsageError } from "../../core/errors.ts";
import { nearest } from "../../core/nearest.ts";
import { parseYaml } from "../../spec/parse-yaml.ts";
import {
  type EventEntry,
  type EventField,
  entryOf,
  FIELDS,
  fieldOf,
  isMilestone,
  KINDS,
  kindOf,
} from "./vocabulary.ts";

/** A list of events, or keys such as `events`, `rootCause` and `actions`. Every value is read as plain text. */
export function yamlEntries(path: string, text: string): EventEntry[] {
  // Text pasted from a chat or a wiki brings no-break spaces, which YAML does not count as spaces.
  const { document, placeOf } = parseYaml(path, text.replaceAll("\u00a0", " "), { schema: "failsafe" });

  function textOf(node: unknown): string {
    const texts = itemsOf(node).map((item) => {
      if (isScalar(item)) return String(item.value ?? "");
      throw new UsageError(`${placeOf(item)}: text is expected here; if it holds a colon, put it in quotes`);
    });
    return texts.join(", ");
  }

  function unknownKey(key: unknown, names: string[][]): UsageError {
    const closest = nearest(textOf(key), names.flat());
    return new UsageError(`${placeOf(key)}: unknown key "${textOf(key)}"; the nearest valid key is "${closest}"`);
  }

  function fieldsOf(map: YAMLMap): [EventField, string][] {
    return map.items.map(({ key, value }) => {
      const field = fieldOf(textOf(key));
      if (!field) throw unknownKey(key, Object.values(FIELDS));
      return [field, textOf(value)];
    });
  }

  function entriesOf(node: unknown, type?: string): EventEntry[] {
    const bare = isMilestone(kindOf(type)) ? "at" : "what";
    return itemsOf(node).flatMap((item) => {
      const entry = entryOf(placeOf(item), isMap(item) ? fieldsOf(item) : [[bare, textOf(item)]]);
      // Under `actions`, an item's own type is a category such as "prevent".
      return Object.keys(entry).length > 1 ? { ...entry, type: type ?? entry.type } : [];
    });
  }

  if (!isMap(document.contents)) return entriesOf(document.contents);
  return document.contents.items.flatMap(({ key, value }) => {
    const name = textOf(key);
    if (/^(events|timeline)$/i.test(name)) return entriesOf(value);
    if (!kindOf(name)) throw unknownKey(key, [["events"], ...Object.values(KINDS)]);
    return entriesOf(value, name);
  });
}

function itemsOf(node: unknown): unknown[] {
  return isSeq(node) ? node.items : node ? [node] : [];
}
