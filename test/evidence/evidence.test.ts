import { appendFile, cp, mkdir, readdir, readFile, rename, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "vitest";
import { parse } from "yaml";
import { redactDrillText } from "../../src/evidence/drill-copy.ts";
import { readReport } from "../../src/evidence/read-report.ts";
import { seal } from "../../src/evidence/seal/manifest.ts";
import { verifyEvidence } from "../../src/evidence/seal/verify.ts";
import { sampleReport } from "../report/sample.ts";
import { lacks, never, test } from "../support/desk.ts";

const STORED_V1 = join(import.meta.dirname, "stored-v1.json");
const problemsOf = async (folder, ...keys) =>
  (await verifyEvidence(folder, keys, never)).problems.map(({ path, problem }) => `${path}: ${problem}`);

describe("verify", () => {
  test.for([true, false])("catches a change to or the loss of each file (signed: %s)", async (signed, { desk }) => {
    const keys = signed ? { signingKey: (await desk.keyPair("ours")).pem } : {};
    await desk.record({ out: "out", keys, files: { "salvage.sql": "rows" } });
    expect(await problemsOf(desk.path("out"))).toEqual([]);
    for (const name of await readdir(desk.path("out"))) {
      for (const damage of [(path) => appendFile(path, " "), rm]) {
        await cp(desk.path("out"), desk.path("copy"), { recursive: true });
        await damage(desk.path("copy", name));
        expect((await problemsOf(desk.path("copy"))).join(), name).toContain(name);
      }
    }
  });

  test("catches added files, however hidden, and a link in a file's place", async ({ desk }) => {
    await desk.record({ out: "out" });
    await mkdir(desk.path("out/deep"));
    for (const name of [".hidden", "deep/x", "SHA256SUMS.sig"]) await writeFile(desk.path("out", name), "");
    await execa("mkfifo", [desk.path("out/pipe")]);
    await rename(desk.path("out/report.md"), desk.path("report.md"));
    await symlink(desk.path("report.md"), desk.path("out/report.md"));
    expect((await problemsOf(desk.path("out"))).sort()).toEqual([
      ".hidden: added",
      "SHA256SUMS.sig: added",
      "deep/x: added",
      "pipe: added",
      "report.md: changed",
    ]);
  });

  test("catches the loss of a whole report from a folder of several", async ({ desk }) => {
    await desk.record({ out: "out", outcomes: [{}, {}] });
    await rm(desk.path("out/club/2"), { recursive: true });
    expect(await problemsOf(desk.path("out"))).toContain("club/2/report.json: removed");
  });

  test("refuses a folder that merely holds runs, and says what to name instead", async ({ desk }) => {
    await desk.record({ out: "runs/one" });
    expect(await desk.cli(["verify", "runs"])).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining("name one run"),
    });
  });

  test("with a key, refuses a signature that was stripped or made again", async ({ desk }) => {
    const [ours, theirs] = [await desk.keyPair("ours"), await desk.keyPair("theirs")];
    await desk.record({ out: "out", keys: { signingKey: ours.pem } });
    const accepted = await desk.cli(["verify", "out", "--key", theirs.pub, "--key", ours.pub]);
    expect(accepted).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("which you supplied") });
    const original = await readFile(desk.path("out/signer.pem"));
    const forge = async (key) => {
      await appendFile(desk.path("out/report.json"), " ");
      for (const name of ["SHA256SUMS", "SHA256SUMS.sig", "signer.pem"])
        await rm(desk.path("out", name), { force: true });
      await seal(desk.path("out"), key);
    };

    await forge(null);
    expect(await problemsOf(desk.path("out"), ours.publicKey)).toEqual([expect.stringContaining("not signed")]);
    expect((await desk.cli(["verify", "out"])).stdout).toMatch(/unsigned.*does not prove who made/);
    await forge(theirs.privateKey);
    const refused = await desk.cli(["verify", "out", "--key", ours.pub]);
    expect(refused).toMatchObject({ exitCode: 1, stdout: expect.stringContaining("made with another key") });
    expect((await desk.cli(["verify", "out"])).stdout).toContain("does not prove whose key it is");
    await writeFile(desk.path("out/signer.pem"), original);
    expect(await problemsOf(desk.path("out"), ours.publicKey)).toContain("SHA256SUMS.sig: does not match the manifest");
  });

  test("tells bad arguments from bad evidence", async ({ desk }) => {
    await desk.record({ out: "out" });
    expect((await desk.cli(["verify", "absent"])).exitCode).toBe(2);
    const badKey = await desk.cli(["verify", "out", "--key", "drill.yaml"]);
    expect(badKey).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("Ed25519 public key") });
  });

  test("can be done with sha256sum and OpenSSL alone", async ({ desk, skip }) => {
    skip(await lacks("openssl"), "openssl is not installed");
    const { pem, pub } = await desk.keyPair("ours");
    await desk.record({ out: "out", keys: { signingKey: pem }, files: { "odd\\name\n.csv": "rows" } });
    const inside = execa({ cwd: desk.path("out") });
    expect((await inside`sha256sum --check --strict SHA256SUMS`).stdout).toContain("report.json: OK");
    const checked =
      await inside`openssl pkeyutl -verify -rawin -pubin -inkey ${pub} -in SHA256SUMS -sigfile SHA256SUMS.sig`;
    expect(checked.stdout).toContain("Verified Successfully");
    expect(await problemsOf(desk.path("out"))).toEqual([]);
  });
});

describe("the drill file in the evidence", () => {
  test("keeps variables and comments as written", () => {
    const text = `name: club # ours
source: { type: command, fetchWal: "fetch postgres://app:\${PW}@db/x", env: { KEY: "\${KEY}" } }
notify:
  - { type: webhook, url: "\${HOOK}", headers: { Authorization: "Bearer \${TOKEN}" } }
metrics: { pushgateway: "http://gateway:9091" }
`;
    expect(redactDrillText(text)).toBe(text);
  });

  test.for([
    "notify: [{ type: slack, url: https://hooks.example/T0/hunter2 }]",
    '{ "notify": [{ "url": "https:\\/\\/hunter2.example" }] }',
    "notify:\n  - url: >-\n      https://hunter2.example\n    on: always",
    "a: &shared hunter2\nheaders: { X-Key: *shared }",
    "headers: &all { X-Key: hunter2 }\nenv: *all",
    "# url: https://hooks.example/T0/hunter2\nname: club",
    "run: psql postgres://app:hunter2@db/${NAME}",
    "run: |\n  curl -H 'Authorization: Bearer hunter2' -u me:hunter2 --token hunter2",
    "run: PGPASSWORD=hunter2 psql",
    "pushgateway: http://user:hunter2@gateway:9091",
  ])("loses the secret in %j and is still YAML", (text) => {
    expect(redactDrillText(text)).not.toContain("hunter2");
    expect(Object.keys(parse(redactDrillText(text)))).toEqual(Object.keys(parse(text)));
  });
});

describe("a stored report", () => {
  test("of version 1 opens whole", async () => {
    expect(await readReport(STORED_V1)).toMatchObject(JSON.parse(await readFile(STORED_V1, "utf8")));
  });

  test("opens from its folder, also after an editor added a byte order mark", async ({ desk }) => {
    await writeFile(desk.path("report.json"), `\ufeff${JSON.stringify(sampleReport())}`);
    expect((await readReport(desk.root)).runId).toBe(sampleReport().runId);
  });

  test.for([
    ['{"schemaVersion": 1, "runId', "is not JSON, or is cut short"],
    ["null", "is not a pgrehearse report"],
    ['{"schemaVersion": 99}', "from a newer pgrehearse"],
    [JSON.stringify({ ...sampleReport(), verdict: "fine" }), "is not a valid report: verdict"],
    [JSON.stringify(sampleReport({ startedAt: "soon" })), "is not a valid report: startedAt"],
  ])("that is bad is refused with the cause (%#)", async ([text, cause], { desk }) => {
    await writeFile(desk.path("report.json"), text);
    await expect(readReport(desk.root)).rejects.toThrow(cause);
  });

  test("is not guessed in a folder of several", async ({ desk }) => {
    await desk.record({ out: "out", outcomes: [{}, {}] });
    await expect(readReport(desk.path("out"))).rejects.toThrow("holds several reports");
    await expect(readReport(desk.path("absent"))).rejects.toThrow("does not exist");
  });
});
