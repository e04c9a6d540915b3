import { Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { drillSchema } from "../../src/drill/file/schema.ts";
import { redactDrillText } from "../../src/evidence/drill-copy.ts";
import { describeServiceError, errorResponse, watchForErrors } from "../../src/services/database/server-errors.ts";
import { drainOf } from "../../src/services/drain.ts";
import { readBody } from "../../src/services/http/body.ts";
import { redirected, requestOf } from "../../src/services/http/request.ts";
import { checkSchema } from "../../src/spec/checks.ts";
import { expandVariables } from "../../src/spec/expand.ts";

const SEEDED = { seed: 29, numRuns: 200 };
const web = { name: "web", run: "serve" };
const page = (keys = {}) => ({ name: "page", type: "http", url: "http://localhost:8080/", ...keys });
const parse = (keys) =>
  drillSchema.safeParse({ name: "club", source: { type: "basebackup", backups: "/b" }, services: [web], ...keys });

function cutAt(bytes, cuts) {
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return edges.slice(1).map((end, at) => bytes.subarray(edges[at], end));
}

describe("the drill file", () => {
  test.for([
    [{ checks: [page({ url: "https://club.example.test/" })] }, "not on the private network"],
    [{ checks: [page({ url: "http://localhost@club.example.test/" })] }, "not on the private network"],
    [{ checks: [page({ url: "file:///etc/passwd" })] }, "http or https URL"],
    [{ checks: [page()], services: [] }, "needs the drill's services"],
    [{ checks: [page({ body: "a", form: { b: 1 } })] }, "not both"],
    [{ checks: [page({ headers: { a: "b\r\nc: d" } })] }, "one line"],
    [{ checks: [page({ capture: { id: "(" } })] }, "regular expression"],
    [{ checks: [page({ body: "{{id}}", capture: { id: "1" } })] }, "no earlier check captures {{id}}"],
    [{ services: [web, web] }, "two services"],
    [{ services: [{ name: "web" }] }, "run, image or both"],
    [{ services: [{ ...web, password: "x" }] }, "needs a role"],
    [{ services: [{ ...web, ready: 5432 }] }, "the copy's"],
    [{ services: [{ ...web, ready: 70_000 }] }, "between 1 and 65535"],
    [{ services: [{ ...web, ready: "http://club.example.test" }] }, "not on the private network"],
    [{ services: [{ ...web, hosts: ["10.0.0.5"] }] }, "not an IP address"],
  ])("%j is refused", ([keys, complaint]) => {
    expect(parse(keys).error?.issues.map(({ message }) => message)).toEqual([expect.stringContaining(complaint)]);
  });

  test.for([
    ["cache:6379", { port: 6379 }],
    ["web:8080/health", { url: "http://web:8080/health", port: 8080 }],
    ["nc -z cache:6379", { command: "nc -z cache:6379" }],
  ])("ready: %s is %j", ([ready, meaning]) => {
    expect(parse({ services: [{ ...web, ready }] }).data.services[0].ready).toEqual(meaning);
  });

  test("a variable is expanded in a ready URL and a form, and left to a ready command", () => {
    const written = {
      services: [{ ready: "http://localhost:${PORT}" }, { ready: "pg_isready -p ${PORT}" }],
      checks: [{ form: { query: "${PORT}" } }],
    };
    expect(expandVariables(written, { PORT: "81" }).value).toEqual({
      services: [{ ready: "http://localhost:81" }, { ready: "pg_isready -p ${PORT}" }],
      checks: [{ form: { query: "81" } }],
    });
  });

  test("its copy keeps nothing of a body or a form", () => {
    const text =
      "checks:\n  - { body: pin=hunter2 }\n  - { body: [{ pin: hunter2 }] }\n  - { form: { pin: hunter2 } }\n";
    expect(redactDrillText(text)).not.toContain("hunter2");
  });
});

test("a captured value arrives as it was, wherever it is put", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (value) => {
      const sent = (keys) => requestOf(checkSchema.parse(page(keys)), new Map([["v", value]]));
      expect(sent({ url: "http://localhost/?v={{v}}" }).url.searchParams.get("v")).toBe(value);
      expect(new URLSearchParams(sent({ form: { v: "{{v}}" } }).body).get("v")).toBe(value);
      expect(new URLSearchParams(sent({ body: "a=1&v={{v}}" }).body).get("v")).toBe(value);
      expect(JSON.parse(sent({ body: { v: "{{v}}" } }).body).v).toBe(value);
      expect(JSON.parse(sent({ body: '{"v": "{{v}}"}' }).body).v).toBe(value);
    }),
    SEEDED,
  );
});

test("a redirect keeps the body only if it says so, and credentials only within their origin", () => {
  const post = requestOf(checkSchema.parse(page({ body: "a=1", headers: { Authorization: "x" } })), new Map());
  const [near, far] = [new URL("http://localhost:8080/next"), new URL("http://localhost:9090/")];
  expect(redirected(post, 302, near)).toEqual({ url: near, method: "GET", headers: { authorization: "x" } });
  expect(redirected(post, 307, far)).toMatchObject({ method: "POST", body: "a=1" });
  expect(redirected(post, 307, far).headers.authorization).toBeUndefined();
});

test("text is found in a body however it is cut up", async () => {
  const letters = (most) => fc.string({ unit: fc.constantFrom("a", "b", "é"), minLength: 1, maxLength: most });
  await fc.assert(
    fc.asyncProperty(letters(30), letters(4), fc.array(fc.nat()), async (body, wanted, cuts) => {
      const { found } = await readBody(Readable.from(cutAt(Buffer.from(body), cuts)), [wanted]);
      expect(found.has(wanted)).toBe(body.includes(wanted));
    }),
    SEEDED,
  );
});

test("the copy's errors are found among its rows, and told without their values", () => {
  const rowLikeAnError = Buffer.concat([Buffer.from("D"), errorResponse("42501", "E in a row").subarray(1)]);
  const stream = Buffer.concat([
    rowLikeAnError,
    Buffer.from("1\0\0\0\x04"),
    errorResponse("22P02", 'invalid input syntax for type integer: "student7"'),
    errorResponse("42P01", 'relation "booking" does not exist'),
    errorResponse("42703", 'column "student7@example.test" does not exist'),
  ]);
  fc.assert(
    fc.property(fc.array(fc.nat()), (cuts) => {
      const told = [];
      const listen = watchForErrors((error) => told.push(describeServiceError(error)));
      for (const chunk of cutAt(stream, cuts)) listen(chunk);
      expect(told).toEqual([
        "invalid input syntax for type integer … (SQLSTATE 22P02)",
        'relation "booking" does not exist',
        "column … (SQLSTATE 42703)",
      ]);
    }),
    SEEDED,
  );
});

test.for([
  [[20, 20, 20, 10, 0, 0], { drained: 20, left: 0, perSecond: 10 }],
  [[20, 10, 10, 10, 10], { drained: 10, left: 10, perSecond: 2.5 }],
  [[5, 5, 5], { drained: 0, left: 5, perSecond: null }],
  [[0, 4, 0], { drained: 4, left: 0, perSecond: 4, isLowerBound: true }],
  [[200, 100, 100, 100, 100, 100, 0], { drained: 200, left: 0, perSecond: 20 }],
])("a queue counted each second at %j has the rate of its worker", ([counts, drain]) => {
  expect(drainOf(counts.map((pending, at) => ({ pending, atMs: at * 1000 })))).toMatchObject(drain);
});
