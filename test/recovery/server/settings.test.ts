import { expect, test } from "vitest";
import { tunedSettings } from "../../../src/recovery/server/settings.ts";

const GB = 1e9;

test.each([
  ["off", "the data fits in memory", 1, {}],
  ["try", "the backup has no settings", 100, {}],
  ["off", "what lies between two checkpoints fits", 100, { max_wal_size: "4GB" }],
  ["off", "that is given without a unit", 100, { max_wal_size: "4096", full_page_writes: "ON" }],
  ["try", "checkpoints are far apart", 100, { max_wal_size: "64 GB" }],
  ["try", "the WAL has no page images", 100, { max_wal_size: "4GB", full_page_writes: "false" }],
  ["try", "compression packs more pages into it", 100, { max_wal_size: "4GB", wal_compression: "lz4" }],
  ["try", "the size cannot be read", 100, { max_wal_size: "plenty" }],
])("recovery_prefetch is %s when %s", (expected, _, gigabytes, primary) => {
  const sizes = { cores: 2, memoryBytes: 8 * GB, dataBytes: gigabytes * GB, walBytes: 20 * GB, segmentBytes: 2 ** 24 };
  expect(tunedSettings(15, sizes, new Map(Object.entries(primary))).recovery_prefetch).toBe(expected);
});
