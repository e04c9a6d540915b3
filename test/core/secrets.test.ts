import { expect, test } from "vitest";
import { hideValue, redact } from "../../src/core/secrets.ts";

test.for([
  "host=db password=hunter2 port=5432",
  "host=db password='hunter2 and more'",
  'PGPASSWORD="hunter2" psql',
  "postgres://app:hunter2@db/club",
  "AWS_SECRET_ACCESS_KEY=hunter2 wal-g",
  "--repo1-cipher-pass=hunter2",
])("masks the secret in %s", (text) => {
  expect(redact(text)).not.toContain("hunter2");
});

test("shows a value from the environment as the variable that gave it", () => {
  hideValue("/mnt/very/private", "${REPO}");
  expect(redact("cannot read /mnt/very/private/wal")).toBe("cannot read ${REPO}/wal");
});
