import { existsSync, readdirSync, readFileSync } from "node:fs";
import { cp, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, expect } from "vitest";
import { parse, stringify } from "yaml";
import { buildProgram } from "../../src/cli/program.ts";
import { FAILURE_CODES } from "../../src/core/errors.ts";
import { loadDrill } from "../../src/drill/file/load.ts";
import { never } from "../support/desk.ts";
import { test } from "../support/lab.ts";

const filesIn = (folder, suffix) =>
  readdirSync(folder).flatMap((name) => (name.endsWith(suffix) ? [join(folder, name)] : []));
const MANUAL = [...filesIn("docs", ".md"), ...filesIn("docs/tasks", ".md")];
const PAGES = ["README.md", ...MANUAL, ...filesIn("runbooks", ".md")];
const DRILLS = filesIn("drills", ".yaml");
const FENCED = /^ *```(\w*)\n(.*?)^ *```/gms;

const read = (path) => readFileSync(path, "utf8");
const proseOf = (page) => read(page).replace(FENCED, "");
const blocksOf = (page, ...languages) =>
  [...read(page).matchAll(FENCED)].flatMap(([, language, text]) => (languages.includes(language) ? [text] : []));

const NAMES = (await buildProgram([], never)).commands.map((command) => command.name());

/** The real command and its options, with nothing behind them. */
async function inertCommand(name, write = () => {}) {
  const { commands } = await buildProgram([name], never);
  const command = commands.find((candidate) => candidate.name() === name);
  return command?.configureOutput({ writeOut: write, writeErr: write }).action(() => {});
}

/** The arguments of each call of pgrehearse in some shell text. */
function callsIn(text) {
  return [...text.matchAll(/(?<=^|\s)pgrehearse ((?:"[^"\n]*"|[^"\n#|&])+)/g)].map(([, line]) =>
    line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', "")),
  );
}

async function expectToParse(calls) {
  for (const [name, ...args] of calls) {
    const command = await inertCommand(name);
    expect(() => command.parse(args, { from: "user" }), `${name} ${args.join(" ")}`).not.toThrow();
  }
}

function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

describe("commands", () => {
  test("every command line in the manual and the example drills parses", async () => {
    const comments = DRILLS.flatMap((path) => read(path).match(/(?<=^# {3}).*/gm) ?? []);
    const calls = [...PAGES.flatMap((page) => blocksOf(page, "sh", "console")), ...comments].flatMap(callsIn);
    expect(calls.length).toBeGreaterThan(40);
    await expectToParse(calls);
  });

  test("a command named in a sentence exists, and so do its options", async () => {
    for (const page of PAGES) {
      for (const [mention, name, rest] of proseOf(page).matchAll(/`pgrehearse (\w+)([^`]*)`/g)) {
        const command = await inertCommand(name);
        const options = expect.arrayContaining(rest.match(/--[\w-]+/g) ?? []);
        expect(
          command?.options.map(({ long }) => long),
          `${page}: ${mention}`,
        ).toEqual(options);
      }
    }
  });

  test.for(NAMES)("%s --help has a working example", async (name) => {
    let help = "";
    const command = await inertCommand(name, (text) => {
      help += text;
    });
    command.outputHelp();
    const calls = callsIn(/^Examples?:\n((?: {2}.*\n)+)/m.exec(help)?.[1] ?? "");
    expect(calls.map(([first]) => first)).toContain(name);
    await expectToParse(calls);
  });
});

describe("the manual names", () => {
  const escaped = (word) => word.replace(/[$.]/g, "\\$&");
  const mentions = (text, word) => new RegExp(`(?<![\\w-])${escaped(word)}(?![\\w-])`).test(text);
  /** Everything that is set as code, so that a key called `name` is not taken for the word. */
  const codeOf = (page) => [...blocksOf(page, "sh", "console", "yaml"), ...(proseOf(page).match(/`[^`\n]+`/g) ?? [])];

  test.for(NAMES)("every option of %s, on a page that names the command", async (name) => {
    const isAbout = (code) => new RegExp(`(^\`|pgrehearse )${name}\\b`).test(code);
    const pages = ["README.md", ...MANUAL].map(codeOf).filter((code) => code.some(isAbout));
    const options = (await inertCommand(name)).options.map(({ long }) => long);
    expect(options.filter((option) => !mentions(pages.flat().join("\n"), option))).toEqual([]);
  });

  test("every key of a drill file", () => {
    const keys = new Set();
    JSON.parse(read("schemas/drill.schema.json"), (key, value) => {
      if (key === "properties") for (const each of Object.keys(value)) keys.add(each);
      return value;
    });
    const code = MANUAL.flatMap(codeOf).join("\n");
    expect(keys.size).toBeGreaterThan(100);
    expect([...keys].filter((key) => !mentions(code, key))).toEqual([]);
  });

  test("every failure code, in the table of failures", () => {
    const rows = read("docs/recovery.md")
      .match(/^\| `.*?\|/gm)
      .join("\n");
    expect(FAILURE_CODES.filter((code) => !mentions(rows, code))).toEqual([]);
  });
});

describe("links", () => {
  test.for(PAGES)("in %s lead to a file and a heading that exist", (page) => {
    for (const [, link] of proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)) {
      const [path, anchor] = link.split("#");
      const target = path ? join(dirname(page), path) : page;
      expect(existsSync(target), link).toBe(true);
      if (anchor) expect(anchorsOf(target), link).toContain(anchor);
    }
  });

  test("the README leads to every page of the manual", () => {
    expect(MANUAL.filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
  });
});

describe("drill files", () => {
  const envFor = (text) =>
    Object.fromEntries([...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, "https://example.test/set"]));

  // The postmortem's YAML is a list of events, which its own tests read.
  const snippets = PAGES.filter((page) => page !== "docs/postmortem.md").flatMap((page) =>
    blocksOf(page, "yaml").map((text, n) => [page, n + 1, text]),
  );

  test.for(snippets)("in %s, snippet %i is valid", async ([, , text], { lab }) => {
    const keys = parse(text);
    const outline = { name: "club", source: { type: "basebackup", backups: "./backups" } };
    for (const folder of [lab.root, lab.repo]) await cp("runbooks", join(folder, "runbooks"), { recursive: true });
    const path = join(lab.repo, "drill.yaml");
    await writeFile(path, stringify({ ...outline, ...(Array.isArray(keys) ? { checks: keys } : keys) }));
    await expect(loadDrill(path, envFor(text))).resolves.toHaveProperty("source");
  });

  test("the README's passes on a real backup, and leaves metrics and a history with a dashboard", async ({ lab }) => {
    await lab.club();
    const path = join(lab.repo, "drill.yaml");
    await writeFile(path, `${blocksOf("README.md", "yaml")[0]}metrics: { textfileDir: ../metrics }`);
    const outcome = await lab.call(["run", path]);
    expect(outcome.exitCode, outcome.printed).toBe(0);
    expect(outcome.check("one seat each")).toMatchObject({ status: "passed", examined: 200 });

    // Both only warn when they fail, and only the built command shows a library that does not survive bundling.
    expect(read(lab.path("metrics/pgrehearse-club.prom"))).toContain('pgrehearse_passed{drill="club"} 1');
    const history = await lab.spawn(["history"]);
    expect(history.stderr).toBe("");
    expect(read(/^Dashboard: (.*)/m.exec(history.stdout)[1])).toContain("club");
  });
});
