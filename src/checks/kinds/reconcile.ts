import { basename } from "node:path";
import { count } from "../../core/units.ts";
import { findColumn, findTable, type TableColumn } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { type CheckKind, MAX_SAMPLES } from "../check.ts";
import { type KeyFile, readKeys } from "../keys/key-file.ts";
import { PartitionedKeys, parts } from "../keys/partitioned-keys.ts";
import { rowLabel, rowsOf } from "../queries/fragments.ts";
import { describeRows } from "../queries/wording.ts";

type ReconcileSpec = SpecOf<"reconcile">;

export const reconcile: CheckKind<ReconcileSpec> = {
  validate: async (spec) => void (await readKeys(fileOf(spec), "text", () => {})),

  async examine(spec, { begin, scope, scratchDir, signal }) {
    const session = await begin();
    const table = await findTable(session, spec.table);
    const column = findColumn(table, spec.column);
    const [inFile, inCopy] = [new PartitionedKeys(scope, scratchDir), new PartitionedKeys(scope, scratchDir)];
    const { blankLines } = await readKeys(fileOf(spec), column.type, (key, line) => inFile.add(key, `${line}`));
    await session.stream<[string, string | null]>(
      `select ${asText(column)}, ${rowLabel(table)} from ${rowsOf(table, spec.where)} and ${column.sql} is not null`,
      ([key, label]) => inCopy.add(key, label ?? ""),
    );

    const counts = { onlyInFile: 0, onlyInCopy: 0, fileRows: inFile.size, fileRowsWithoutKey: blankLines.length };
    const lines: string[] = [];
    const rows: string[] = [];
    for (const part of parts(signal)) {
      const [listed, known] = [await inFile.index(part), new Set<string>()];
      await inCopy.read(part, (key, label) => {
        if (listed.has(key)) known.add(key);
        else if (counts.onlyInCopy++ < MAX_SAMPLES && label) rows.push(label);
      });
      for (const [key, line] of listed) {
        // Shown by line, since a mail provider's keys may be addresses.
        if (!known.has(key) && counts.onlyInFile++ < MAX_SAMPLES) lines.push(`${basename(spec.file)}:${line}`);
      }
    }
    const violations = counts.onlyInFile + counts.onlyInCopy;
    const differences = [
      counts.onlyInFile > 0 && `${count(counts.onlyInFile, "key is", "keys are")} only in the file`,
      counts.onlyInCopy > 0 && `${count(counts.onlyInCopy, "row is", "rows are")} only in the table`,
    ].filter(Boolean);
    const message = `Expected "${spec.column}" in ${describeRows(spec)} to have the same keys as ${basename(spec.file)}, but ${differences.join(" and ")}.`;
    const samples = [...lines.slice(0, Math.max(MAX_SAMPLES / 2, MAX_SAMPLES - rows.length)), ...rows];
    return {
      examined: inCopy.size,
      violations,
      message: violations > 0 ? message : null,
      samples: samples.slice(0, MAX_SAMPLES),
      counts,
    };
  },
};

function fileOf({ file, fileColumn, table, column }: ReconcileSpec): KeyFile {
  return { path: file, heading: fileColumn, table, column };
}

/** The spelling that `readKeys` gives the same value. */
function asText({ sql, type }: TableColumn): string {
  if (type === "citext") return `pg_catalog.lower(${sql}::pg_catalog.text)`;
  return `${type === "numeric" ? `pg_catalog.trim_scale(${sql})` : sql}::pg_catalog.text`;
}
