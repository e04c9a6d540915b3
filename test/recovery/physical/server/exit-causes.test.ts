import { expect, test } from "vitest";
import { causeOfExit } from "../../../../src/recovery/physical/server/exit-causes.ts";

test.for([
  ["could not map anonymous shared memory: Cannot allocate memory", "machine"],
  ['could not open file "base/5/1259": Permission denied', "machine"],
  ['could not open directory "/opt/pg/share/timezonesets": No such file or directory', "machine"],
  ["could not write to file: Input/output error CONTEXT: WAL redo at 0/3000028", "machine"],
  ["database files are incompatible with server", "other-build"],
  ["WAL ends before end of online backup", "wal-ends-early"],
  ['could not open file "global/pg_filenode.map": No such file or directory', "base"],
  ["could not locate required checkpoint record", "base"],
  ["invalid page in block 3 of relation base/5/16384", "base"],
  ["failed to add tuple CONTEXT: WAL redo at 0/3000028", "replay"],
  ["startup process (PID 7) was terminated by signal 11: Segmentation fault", undefined],
  ["something that a later version says", undefined],
])("%s is put down to: %s", ([words, cause]) => {
  expect(causeOfExit(words)).toBe(cause);
});
