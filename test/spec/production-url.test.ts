import { expect, test } from "vitest";
import { redact } from "../../src/core/secrets.ts";
import { redactDrillText } from "../../src/evidence/drill-copy.ts";
import { parseProductionUrl } from "../../src/spec/production-url.ts";

const hostsOf = (url, env = {}) => parseProductionUrl(url, env).hosts.map(({ host, port }) => `${host} ${port}`);

test.for([
  ["postgres://db", ["db 5432"]],
  ["postgresql://u@a:1,b,[::1]:3/d", ["a 1", "b 5432", "::1 3"]],
  ["postgresql://u:p@/d?host=/run/pg&port=7", ["/run/pg 7"]],
  ["postgresql://%2Frun%2Fpg:7/d", ["/run/pg 7"]],
  ["postgresql://ignored/d?host=a,b&port=7", ["a 7", "b 7"]],
  ["postgresql:///d?hostaddr=127.0.0.2", ["127.0.0.2 5432"]],
])("%s names its hosts as libpq reads them", ([url, hosts]) => {
  expect(hostsOf(url)).toEqual(hosts);
});

test.for([
  ["postgresql://u:p%40s%2Fs@h/d", "p@s/s"],
  ["postgresql://u:a+b#c?d:e@h/d", "a+b#c?d:e"],
  ["postgresql://u:first@h/d?password=a+b%26c", "a+b&c"],
])("the password of %s is read as libpq reads it", ([url, password]) => {
  expect(parseProductionUrl(url, {}).parameters.password).toBe(password);
});

test("variables supply a password and TLS, and never a server", () => {
  const env = { PGHOST: "x", PGHOSTADDR: "x", PGPORT: "1", PGDATABASE: "x", PGSERVICE: "x", PGOPTIONS: "x" };
  expect(parseProductionUrl("postgresql://db", { ...env, PGPASSWORD: "secret", PGSSLMODE: "require" })).toEqual({
    hosts: [{ host: "db", port: 5432 }],
    sslMode: "require",
    parameters: { host: "db", password: "secret", sslmode: "require" },
  });
  expect(() => parseProductionUrl("postgresql:///club", env)).toThrow("must name a host");
  expect(parseProductionUrl("postgresql://db?sslmode=allow", { PGSSLMODE: "require" }).sslMode).toBe("allow");
});

test.for([
  "host=db password=hunter",
  "postgresql://u:a@hunter@db/d",
  "postgresql://u:hunter/2@db/d",
  "postgresql://u:12/hunter@db/d",
  "postgresql://u:hunter%zz@db/d",
  "postgresql://db?password=a@hunter",
  "postgresql://db/d?password=a&hunter=2",
  "postgresql://db/d?password=a&hunter",
  "postgresql://u:hunter@db/d?sslmode=strict",
  "postgresql://u:hunter@db/d?service=live",
  "postgresql://u:hunter@db/d?gssencmode=require",
  "postgresql://u:hunter@db/d?sslrootcert=system&sslmode=require",
  "postgresql://u:hunter@/d?host=a,b,c&port=1,2",
])("%s is refused without being quoted, and is kept out of the evidence", (url) => {
  expect(() => parseProductionUrl(url, {})).toThrow(
    expect.objectContaining({ message: expect.not.stringContaining("hunter") }),
  );
  for (const text of [`production: ${JSON.stringify(url)}\n`, `production: >-\n  ${url}\n`])
    expect(redactDrillText(text)).not.toContain("hunter");
});

test.for(["${URL}", "postgresql://u@db:5432/d", "postgresql://u:${PASSWORD}@db/d"])("the evidence keeps %s", (url) => {
  expect(redactDrillText(`production: ${url}\n`)).toBe(`production: ${url}\n`);
});

test("a password is hidden from then on, unless that would give away a common word", () => {
  for (const password of ["look-no-hands", "postgres"]) parseProductionUrl(`postgresql://u:${password}@db`, {});
  expect(redact("look-no-hands in postgresql.conf")).toBe("*** in postgresql.conf");
});
