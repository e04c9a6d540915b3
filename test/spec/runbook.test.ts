import { readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { parse } from "yaml";
import { runbookAssumptions, timedBy } from "../../src/drill/assumptions/runbook.ts";
import { loadDrill } from "../../src/drill/file/load.ts";
import { estimatesOf, loadRunbook } from "../../src/spec/runbook.ts";
import { parseRunbook } from "../../src/spec/runbook-sections.ts";
import { test } from "../support/lab.ts";

const MINUTE = 60_000;
const stepsOf = (text) => parseRunbook("book.md", `# Book\n\n## Steps\n\n${text}\n\n## Escalation\n1. Page.\n`).steps;

test.for([
  "1. Stop it\n   Phase: detect; Owner: on-call DBA; Estimate: 5m\n2. Move\n   Phase: cutover; Estimate: 1h",
  "1) Stop it (phase: detect, owner: on-call DBA, estimate: 5 min)\n2) Move [phase=cutover, estimate=30-60 minutes]",
  "### 1. Stop it\n**Phase:** Detect · **Owner:** on-call DBA · **Estimate:** ~5m\n### 2. Move\n_Phase_: cut over. Estimate: 1 hour.",
  "1. **Stop it**\r\n   - Phase: `detect`\r\n   - Owner: on-call DBA\r\n   - Estimate: 5m\r\n1. Move\r\n   * phase: cut-over\r\n   * estimate: 1h (at night)",
  "- [ ] Stop it — phase: detect — owner: on-call DBA — estimate: 5m\n- [ ] Move | Phase: cutover | Owner: TBD | Estimate: 1h",
  "| # | Step | Phase | Owner | Estimate |\n|--|:--|--|--|--|\n| 1 | Stop it | detect | on-call DBA | 5m |\n| 2 | Move | cutover | | 1h |",
  "### At once\n1. Stop it (phase: detect, owner: on-call DBA, estimate: 5m)\n2. Move (phase: cutover, estimate: 1h)",
  "### Stop it\n\n    Phase: detect; Owner: on-call DBA; Estimate: 5m\n### Move\n1. Run\n   ```\n   ## Escalation\n   ```\n   Phase: cutover; Estimate: 1h",
  "1. Stop it. Phase: detect Owner: on-call DBA Estimate: 5m\n2. Move. Phase: cutover Estimate: 1h",
])("steps are read from %j", (text) => {
  expect(stepsOf(text)).toMatchObject([
    { title: "Stop it", phase: "detect", owner: "on-call DBA", estimateMs: 5 * MINUTE },
    { title: "Move", phase: "cutover", owner: null, estimateMs: 60 * MINUTE },
  ]);
});

test("a step's prose is joined into paragraphs, for any terminal's width, and its commands keep their indent", () => {
  const [step] = stepsOf(
    "1. Fence it\n\n   Power it\n   off.\n   - the pooler\n   - DNS\n\n   ```\n   halt -p\n   ```",
  );
  expect(step?.body).toEqual(["Power it off.", "- the pooler", "- DNS", "     halt -p"]);
});

test("code, comments and prose are not taken for headings, steps or labels", () => {
  const steps = stepsOf(
    "1. Run it in the next phase: soon\n```sh\n# Escalation\n2. estimate: x\n```\n<!--\n3. Old\n-->",
  );
  expect(steps).toEqual([
    {
      title: "Run it in the next phase: soon",
      body: ["  # Escalation", "  2. estimate: x"],
      phase: null,
      owner: null,
      estimateMs: null,
    },
  ]);
});

test.for([
  ["Phase: decied", 'book.md:6: "decied" is not a phase, the nearest is "decide"'],
  ["Estimate: 5", 'book.md:6: "5" is not a duration'],
  ["Estimate: 5m, estimate: 6m", "book.md:6: this step already has its estimate"],
])("%j is refused at its line", ([label, message]) => {
  expect(() => stepsOf(`1. Stop it\n   ${label}`)).toThrow(message);
});

test("a file that would take the parser minutes is refused", () => {
  expect(() => stepsOf("1. Step\n".repeat(25_000))).toThrow("limit of 5,000 lines");
  expect(() => stepsOf(`${"- ".repeat(50_000)}x`)).toThrow("book.md:5: this list is nested too deeply");
});

test("sections are found under their usual names, and an empty one is missing", () => {
  const text =
    "Symptoms\n---\nSlow.\n## 2. When to use this\nNow.\n## **Triage**\nLook.\n## Procedure\n1. Act\n## Success criteria\n\n";
  expect(parseRunbook("book.md", text).missing).toEqual(["Success criteria", "Escalation"]);
});

test("estimates fill the phases that the drill file leaves out, and every gap is reported", async ({ lab }) => {
  const steps =
    "1. A (phase: detect, estimate: 2m)\n2. B (phase: detect, estimate: 3m)\n3. C (phase: decide, estimate: 9m)\n4. D (estimate: 1m)\n5. E";
  await writeFile(lab.path("book.md"), `## Steps\n${steps}`);
  const drill = await loadDrill(await lab.drill({ runbook: "book.md", tabletop: { phases: { decide: "1m" } } }));
  expect(drill.tabletop.phases).toEqual({ detect: 5 * MINUTE, decide: MINUTE });
  expect(Object.fromEntries(runbookAssumptions(drill).map(({ id, text }) => [id, text]))).toMatchObject({
    "runbook-missing-safe-checks": 'The runbook book.md is missing its "Safe checks" section. Add it.',
    "runbook-no-estimate": expect.stringMatching(/: "E"\.$/),
    "runbook-no-phase": expect.stringMatching(/: "D"\.$/),
    "runbook-longer-decide": expect.stringContaining("needs 9m"),
  });
});

test("a step that the run timed is not said to be left out of the RTO", () => {
  const steps = "1. A.\n   Phase: decide\n2. B (phase: decide)\n3. C (phase: fetch)";
  const runbook = { path: "book.md", ...parseRunbook("book.md", `## Steps\n${steps}`) };
  const phases = ["decide", "fetch"].map((name) => ({ name, basis: "measured" }));
  const isTimed = timedBy(phases, { steps: [{ phase: "decide", title: "A", outcome: "done" }] });
  const found = runbookAssumptions({ runbook, tabletop: { phases: {} } }, isTimed);
  expect(found.find(({ id }) => id === "runbook-no-estimate").text).toMatch(/out: "B"\.$/);
});

test.for(readdirSync("runbooks"))(
  "the shipped %s has every section, every step is owned, and no time is declared on the user's behalf",
  async (name) => {
    const runbook = await loadRunbook(`runbooks/${name}`);
    expect(runbook.steps.length).toBeGreaterThan(3);
    expect(estimatesOf(runbook)).toEqual({});
    expect(runbookAssumptions({ runbook, tabletop: { phases: {} } }).map(({ id }) => id)).toEqual([
      "runbook-no-estimate",
    ]);
  },
);

test.for(readdirSync("drills", { recursive: true }).filter((name) => name.endsWith(".yaml")))(
  "the shipped %s declares no time either",
  (name) => {
    expect(parse(readFileSync(`drills/${name}`, "utf8")).tabletop?.phases).toBeUndefined();
  },
);
