import { expect, test } from "vitest";
import { credentialVariablesFor, parseBucketUrl } from "../../src/storage/location.ts";

test.each([
  ["s3://club", "", "s3://club"],
  ["s3://club/", "", "s3://club/"],
  ["S3://club/Backups/main//", "Backups/main/", "s3://club/Backups/main//"],
])("%s names a bucket and a prefix", (written, prefix, url) => {
  expect(parseBucketUrl(written)).toMatchObject({ bucket: "club", prefix, url });
});

test.each(["/srv/s3://club", "s3://", "s3:///club", "ftp://club"])("%s is not a bucket's URL", (written) => {
  expect(parseBucketUrl(written)).toBeNull();
});

test("only a drill that names a store needs its credentials", () => {
  expect(credentialVariablesFor('{"wal":"S3://${BUCKET}/wal"}')).toContain("AWS_SECRET_ACCESS_KEY");
  expect(credentialVariablesFor('{"wal":"/srv/wal"}')).toEqual([]);
});
