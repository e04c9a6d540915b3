import { ColdObject } from "../../../storage/storage.ts";
import type { Reading } from "../survey.ts";
import type { WindowContext } from "./context.ts";
import type { Leg } from "./legs.ts";
import { readBackup } from "./restores.ts";

export function backupReading(context: WindowContext, { member, route }: Leg): Reading {
  const { label } = member.backup;
  const run = (): Promise<void> =>
    member.isCold ? Promise.reject(new ColdObject(label)) : readBackup(context, member, route);
  return { key: member.id, name: label, run };
}

export function walReading({ examiner, lostWal, book }: WindowContext, leg: Leg): Reading[] {
  const { key, route, first, last } = leg;
  if (first > last) return [];
  const name = `${route.nameAt(first)} to ${route.nameAt(last)}`;
  const run = async (): Promise<void> => {
    examiner.tell(`reading ${name} again`);
    await lostWal.readAll(leg);
    book.noteRead(key);
  };
  return [{ key, name, run }];
}
