import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { truncate, writeFile } from "node:fs/promises";
import { createServer } from "node:https";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Lab } from "../../support/lab.ts";
import { waitingUpTo } from "../../support/outages.ts";
import { findStored, PGBACKREST_SOURCE, pgbackrestCluster } from "../../support/pgbackrest.ts";
import { altered, destinationIn, fetchContents, newest, withSource } from "../contract.ts";

const SOURCE = { ...PGBACKREST_SOURCE, config: "bucket.conf" };
const FAULTS = {
  "a connection closed unanswered": (response) => response.socket.end(),
  "a body cut in the middle": (response, body) =>
    response.writeHead(200, { "content-length": body.length }).write(body.subarray(0, 9), () => response.socket.end()),
  "an answer that is not HTTP": (response) => response.socket.end("SSH-2.0-OpenSSH_9.2\r\n"),
};
let lab: Lab;
let server: ReturnType<typeof createServer>;
let segment: string;
let trouble: { path: RegExp; fault: (response, body) => void } | undefined;

/** As much of S3 as pgBackRest needs to read the repository on disk. */
function serve(request, response) {
  const { pathname, searchParams } = new URL(request.url, "https://127.0.0.1");
  const path = join(lab.repo, decodeURIComponent(pathname).replace("/bucket", ""));
  if (searchParams.has("list-type")) return response.end(listing(searchParams));
  if (!statSync(path, { throwIfNoEntry: false })?.isFile())
    return response.writeHead(404, { "content-length": 0 }).end();
  const body = readFileSync(path);
  if (request.method === "GET" && trouble?.path.test(path)) return trouble.fault(response, body);
  response.writeHead(200, { "content-length": body.length, "last-modified": new Date().toUTCString() }).end(body);
}

function listing(query) {
  const prefix = query.get("prefix") ?? "";
  const folder = prefix.slice(0, prefix.lastIndexOf("/") + 1);
  const recursive = !query.has("delimiter");
  const names = existsSync(join(lab.repo, folder)) ? readdirSync(join(lab.repo, folder), { recursive }) : [];
  const entries = names
    .map((name) => folder + name)
    .filter((key) => key.startsWith(prefix))
    .map((key) => {
      const stats = statSync(join(lab.repo, key));
      if (stats.isDirectory()) return recursive ? "" : `<CommonPrefixes><Prefix>${key}/</Prefix></CommonPrefixes>`;
      const facts = `<LastModified>${stats.mtime.toISOString()}</LastModified><Size>${stats.size}</Size>`;
      return `<Contents><Key>${key}</Key>${facts}</Contents>`;
    });
  return `<ListBucketResult><IsTruncated>false</IsTruncated>${entries.join("")}</ListBucketResult>`;
}

function configure(verifyTls) {
  const s3 = {
    bucket: "bucket",
    endpoint: "127.0.0.1",
    region: "here",
    key: "reader",
    "key-secret": "not-a-secret",
    "uri-style": "path",
  };
  const lines = Object.entries(s3).map(([key, value]) => `repo1-s3-${key}=${value}`);
  const storage = `repo1-storage-port=${server.address().port}\nrepo1-storage-verify-tls=${verifyTls}`;
  return writeFile(
    lab.path("bucket.conf"),
    `[global]\nio-timeout=1\nrepo1-type=s3\nrepo1-path=/pgbackrest\n${storage}\n${lines.join("\n")}\n`,
  );
}

const recover = (outages) =>
  withSource(
    lab,
    SOURCE,
    async (source, catalogue) => {
      await fetchContents(lab, source, [segment]);
      await source.writeBase(newest(catalogue), await destinationIn(lab));
    },
    outages,
  );

beforeAll(async () => {
  lab = await Lab.create();
  const { live, backup } = await pgbackrestCluster(lab, "compress-type=zst");
  await backup("--type=full");
  ({ segment } = await live.step());
  await live.stop();
  const [key, cert] = [lab.path("key.pem"), lab.path("cert.pem")];
  await lab.sh(
    "openssl",
    "req",
    "-x509",
    "-nodes",
    "-newkey",
    "ed25519",
    "-subj",
    "/CN=test",
    "-keyout",
    key,
    "-out",
    cert,
  );
  server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, serve);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  await configure("n");
});
afterEach(() => {
  trouble = undefined;
});
afterAll(() => {
  server.closeAllConnections();
  server.close();
  return lab.close();
});

const PLACES = { info: /backup\.info/, WAL: /-[0-9a-f]{40}\.zst$/, manifest: /backup\.manifest/, restore: /pg_data\// };
const CASES = Object.keys(PLACES).flatMap((place) => Object.keys(FAULTS).map((fault) => [fault, place]));

test.for(CASES)("does not blame the backup for %s, at the %s", { tags: "long" }, async ([fault, place]) => {
  trouble = { path: PLACES[place], fault: FAULTS[fault] };
  await expect(recover()).rejects.toMatchObject({ code: "source-unavailable" });
});

const refusal = (status, code) => (response) => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);
const AWAY = { WAL: FAULTS["a body cut in the middle"], restore: refusal(503, "SlowDown") };

test.for(Object.keys(AWAY))(
  "waits for a repository that goes away at the %s, and goes on",
  { tags: "long" },
  async (place) => {
    trouble = { path: place === "WAL" ? PLACES.WAL : /\/1259\.zst$/, fault: AWAY[place] };
    const { notes, outages } = waitingUpTo(20_000, () => (trouble = undefined));
    await recover(outages);
    expect(notes).toEqual([expect.stringContaining("waiting up to 20s"), expect.stringContaining("is back")]);
  },
);

test("names a cold object, and does not wait for it", async () => {
  trouble = { path: /\/1259\.zst$/, fault: refusal(403, "InvalidObjectState") };
  await expect(recover(waitingUpTo(3_600_000).outages)).rejects.toThrow(/backup\/club\/.*1259\.zst is in cold storage/);
});

test("does not blame the backup for a certificate that is not trusted", async () => {
  await configure("y");
  await expect(recover().finally(() => configure("n"))).rejects.toMatchObject({ code: "source-unavailable" });
});

test("still blames a file that is stored cut short, and tells when a segment was stored", async () => {
  const time = await withSource(lab, SOURCE, (source) => source.storedBy(segment, new AbortController().signal));
  expect(Math.abs(time / 1000 - Date.now())).toBeLessThan(600_000);
  const path = await findStored(join(lab.repo, "pgbackrest/backup"), "1259.zst");
  await expect(altered(path, () => truncate(path, 500), recover)).rejects.toMatchObject({ code: "backup-damaged" });
});
