import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { UsageError } from "../../src/core/errors.ts";
import { statesOfDrills } from "../../src/drill/drill-state.ts";
import { loadDrill } from "../../src/drill/file/load.ts";
import { loadOutline } from "../../src/drill/file/outline.ts";
import { RunLifecycle } from "../../src/drill/lifecycle.ts";
import { takeTurn } from "../../src/drill/turn.ts";
import { loadHistory } from "../../src/evidence/history/load.ts";
import * as http from "../../src/monitoring/http.ts";
import { analyse, standingsOf } from "../../src/report/history/trend.ts";
import { newRunId } from "../../src/result/start-run.ts";
import { recallBaseline } from "../../src/state/baselines.ts";
import { openStorage } from "../../src/storage/open.ts";
import { s3 } from "../../src/storage/s3/store.ts";
import { historyPlaces } from "../../src/tasks/history/places.ts";
import { statusOfDrills } from "../../src/tasks/status/status.ts";
import { check, sampleReport } from "../report/sample.ts";
import { wholeNumberFrom } from "../support/environment.ts";
import { Random } from "../support/random.ts";
import { bucketDriver, world } from "./world.ts";

vi.mock("node:fs/promises", async (original) => {
  const [real, { onFaultyDisk }] = [await original(), await import("./world.ts")];
  const targetAt = { mkdir: 0, mkdtemp: 0, writeFile: 0, rm: 0, rename: 1, copyFile: 1, cp: 1 };
  const faulty = Object.entries(targetAt).map(([name, at]) => [name, onFaultyDisk(name, real[name], at)]);
  return { ...real, ...Object.fromEntries(faulty) };
});
vi.mock("write-file-atomic", async () => ({ default: (await import("node:fs/promises")).writeFile }));
vi.mock("../../src/evidence/history/keep.ts", async (original) => ({ ...(await original()), syncPath() {} }));
vi.spyOn(s3, "connect").mockImplementation(async () => bucketDriver());
vi.spyOn(http, "send").mockImplementation(async (request) => void world.requests.push(request));

const FIRST_SEED = wholeNumberFrom("STATE_SEED", 1);
const SEQUENCES = wholeNumberFrom("STATE_SEQUENCES", 4);
const STEPS = 25;
const HOUR = 3_600_000;
const MIRRORS = ["/backups/a", "/backups/b", "/backups/c"];
const RECEIVER = "http://127.0.0.1:1";
const FAILURES = { failed: "wal-gap", error: "source-unavailable", cancelled: "cancelled" };
const KEEPERS = ["its disk", "its disk and a bucket", "two disks and a bucket", "only a bucket"];

const { signal } = new AbortController();
const root = mkdtempSync(join(tmpdir(), "model-"));
afterAll(() => rmSync(root, { recursive: true }));
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** What really happened, with no regard to what was written where. */
class Model {
  /** `{ mirror, at, passed, isStored }`, oldest first. */
  runs = [];
  /** The points of the runs whose drift check left a census. */
  baselines = [];

  lastOn(mirror) {
    return this.runs.findLast((run) => run.mirror === mirror);
  }

  isProven(mirrors) {
    const last = this.runs.at(-1);
    return last?.passed === true && Date.now() - last.at <= 36 * HOUR && this.hasNoFailedMirror(mirrors);
  }

  hasNoFailedMirror(mirrors) {
    return mirrors.every((mirror) => this.lastOn(mirror)?.passed !== false);
  }

  longestWaiting(mirrors) {
    const longest = Math.min(...mirrors.map((mirror) => this.lastOn(mirror)?.at ?? 0));
    return mirrors.filter((mirror) => (this.lastOn(mirror)?.at ?? 0) === longest);
  }
}

/** One drill, its runners and what befalls them. */
class Site {
  model = new Model();
  /** Whether the reports alone, and the bucket alone, tell of every run so far. */
  holdsAll = { reports: true, bucket: true };
  /** A mirror that is put back into the file is known to be there only once a run has seen it. */
  isFileKnown = true;

  constructor(seed) {
    this.random = new Random(seed);
    this.keeper = KEEPERS[seed % KEEPERS.length];
    this.folder = mkdtempSync(join(root, "site-"));
    this.file = join(this.folder, "drill.json");
    this.hasBucket = this.keeper !== "its disk";
    this.hasOneDisk = this.keeper.startsWith("its disk");
    this.mirrors = MIRRORS.slice(0, this.random.between(1, 3));
    this.keepRuns = this.random.pick([undefined, 1, 1, 2]);
    this.writeFile();
  }

  writeFile() {
    const drill = {
      name: "club",
      source: { type: "basebackup", backups: this.mirrors },
      checks: [{ name: "drift", type: "drift" }],
      history: { keepRuns: this.keepRuns },
      upload: this.hasBucket ? "s3://evidence" : undefined,
      metrics: { pushgateway: `${RECEIVER}/gateway` },
      notify: [
        { type: "heartbeat", url: `${RECEIVER}/ok` },
        { type: "pagerduty", routingKey: "routing-key", url: `${RECEIVER}/pager` },
      ],
    };
    writeFileSync(this.file, JSON.stringify(drill));
  }

  goToRunner() {
    const name = this.hasOneDisk ? "one" : this.random.pick(["one", "other"]);
    this.runner = join(this.folder, name);
    if (this.keeper === "only a bucket") rmSync(this.runner, { recursive: true, force: true });
    mkdirSync(join(this.runner, "tmp"), { recursive: true });
    vi.stubEnv("XDG_STATE_HOME", join(this.runner, "state"));
    vi.stubEnv("TMPDIR", join(this.runner, "tmp"));
  }

  /** Each leaves some store that could still tell, or no program could be right. */
  mishap() {
    const { random, runner, hasOneDisk, hasBucket } = this;
    const kind = random.weighted({ none: 7, full: 1, "read-only": 1, "all full": 1, "bucket refuses": 1 });
    const begins = random.pick(["before", "during"]);
    if (kind === "bucket refuses") return hasOneDisk && hasBucket ? { kind, begins, bucketRefuses: true } : {};
    const isUnrecordable = kind === "all full" && (!hasOneDisk || !this.hasWritten);
    if (kind === "none" || isUnrecordable) return {};
    const under = kind === "all full" ? runner : join(runner, "state");
    return { kind, begins, diskFault: { under, code: kind === "read-only" ? "EROFS" : "ENOSPC" } };
  }

  async run(ending, { isAdHoc = false } = {}) {
    const { model, random } = this;
    const drill = await loadDrill(this.file);
    const { kind, begins, diskFault = null, bucketRefuses = false } = isAdHoc ? {} : this.mishap();
    const strike = () => Object.assign(world, { diskFault, bucketRefuses });
    const due = model.longestWaiting(this.mirrors);
    const at = Date.now();
    const verdicts = random.pick([[ending], ["passed", ending]]);
    const isSound = ending === "passed" || ending === "objective-missed";
    let mirror = null;
    const task = async (lifecycle) => {
      mirror = lifecycle.turn?.turn.mirror;
      if (!kind) expect(await this.state(), "a run that is going").toBe(stateBefore);
      if (!bucketRefuses) this.expectBaseline(await recallBaseline(drill, "drift", at, signal));
      strike();
      if (ending === "bad input") throw new UsageError("bad input");
      const { id: runId, startedAt, outDir } = lifecycle.run;
      appendFileSync(join(outDir, "census.jsonl"), `${JSON.stringify({ check: "drift", at, tables: [] })}\n`);
      const reportOf = (verdict) =>
        sampleReport({
          runId,
          startedAt: startedAt.toISOString(),
          verdict,
          failure: FAILURES[verdict] ? { code: FAILURES[verdict], message: "", hint: "" } : null,
          checks: [check("drift", { type: "drift", status: "skipped" })],
          rehearsal: { asWritten: !isAdHoc, targets: verdicts.length, expectEveryMs: 24 * HOUR },
        });
      return lifecycle.publish(verdicts.map(reportOf));
    };
    const stateBefore = await this.state();
    if (begins === "before") strike();
    const observer = { started() {}, published() {}, tell() {}, warn() {} };
    const error = await RunLifecycle.around(drill, { signal, observer, isRehearsal: !isAdHoc }, task).then(
      () => null,
      (thrown) => (/ENOSPC|EROFS|no room|bad input/.test(thrown.message) ? thrown : Promise.reject(thrown)),
    );
    Object.assign(world, { diskFault: null, bucketRefuses: false });
    if (isAdHoc) return `ad hoc ${ending}`;

    const saysNothing = mirror && (ending === "bad input" || ending === "cancelled");
    if (!saysNothing) {
      if (mirror && this.knowsTurns()) expect(due, "whose turn it was").toContain(mirror);
      const isStored = !error && (this.hasBucket || !diskFault);
      model.runs.push({ mirror, at, passed: ending === "passed" && !error, isStored });
      if (isSound && !error) model.baselines.push({ at, isStored });
    }
    this.isTroubled ||= kind !== undefined && (saysNothing || !mirror);
    this.hasWritten ||= !diskFault && !saysNothing;
    this.isFileKnown = !kind && !saysNothing ? true : this.isFileKnown;
    this.holdsAll.reports = !saysNothing && !kind ? true : this.holdsAll.reports && !kind;
    this.holdsAll.bucket = !saysNothing && !kind ? true : this.holdsAll.bucket && !kind;
    this.expectAnnouncements(saysNothing ? undefined : ending === "passed" && !kind);
    return `${ending} on ${mirror}${kind ? `, ${kind} ${begins}` : ""}`;
  }

  async kill() {
    const due = this.model.longestWaiting(this.mirrors);
    const at = Date.now();
    const { turn, release } = await takeTurn(await loadDrill(this.file), newRunId(), signal, () => {});
    release();
    if (this.knowsTurns()) expect(due, "whose turn it was").toContain(turn.mirror);
    this.model.runs.push({ mirror: turn.mirror, at, passed: false });
    Object.assign(this, { hasWritten: true, isFileKnown: true });
    this.holdsAll.reports = false;
    return `killed on ${turn.mirror}`;
  }

  loseDisk() {
    if (this.hasBucket && !this.holdsAll.bucket) return "nothing";
    rmSync(this.runner, { recursive: true });
    if (!this.hasBucket) Object.assign(this, { model: new Model(), isTroubled: false });
    this.hasWritten = false;
    return "the disk is lost";
  }

  loseState() {
    if (!this.holdsAll.reports || !this.holdsAll.bucket) return "nothing";
    rmSync(join(this.runner, "state/pgrehearse/history/.state-club"), { recursive: true, force: true });
    Object.assign(this, { hasWritten: false, mayLackBaseline: !this.hasBucket });
    return ".state is lost";
  }

  changeMirrors() {
    const mirror = this.random.pick(MIRRORS);
    const isAdded = !this.mirrors.includes(mirror);
    if (!isAdded && this.mirrors.length === 1) return "nothing";
    this.mirrors = MIRRORS.filter((each) => (each === mirror ? isAdded : this.mirrors.includes(each)));
    this.isFileKnown &&= !isAdded;
    this.writeFile();
    return `${mirror} is ${isAdded ? "added" : "removed"}`;
  }

  /** After a fault that kept a run from naming its mirror, or from withdrawing, only a false pass is an error. */
  knowsTurns() {
    return !this.isTroubled;
  }

  expectBaseline(baseline) {
    const { baselines } = this.model;
    const stored = baselines.findLastIndex(({ isStored }) => isStored);
    if (baseline.kind === "lost") return expect(this.mayLackBaseline || stored < 0, "a lost baseline").toBe(true);
    const allowed = baselines.slice(Math.max(stored, 0)).map(({ at }) => at);
    expect([...allowed, ...(stored < 0 ? ["none"] : [])], "the baseline").toContain(
      baseline.census?.at ?? baseline.kind,
    );
  }

  expectAnnouncements(isCleanPass) {
    const sent = world.requests.splice(0);
    const greens = [
      sent.some(({ url }) => url.endsWith("/ok")),
      sent.some(({ body }) => body?.includes('"resolve"')),
      sent.some(({ body }) => /^pgrehearse_passed\S* 1$/m.test(body)),
      sent.some(({ url }) => url.includes("pgrehearse_success")),
    ];
    const isProven = isCleanPass !== undefined && this.model.isProven(this.mirrors);
    if (!isProven) expect(greens, "what was announced").not.toContain(true);
    else if (isCleanPass && !this.isTroubled) expect(greens, "what was announced").not.toContain(false);
  }

  async state() {
    return (await statusOfDrills([await loadOutline(this.file)], undefined, signal))[0].state;
  }

  async stateOnDashboard() {
    const { places, drills } = await historyPlaces([this.file]);
    const { runs } = await loadHistory(await Promise.all(places.map((place) => openStorage(place))), signal);
    const reports = runs.map(({ run }) => run);
    return standingsOf(analyse(reports), Date.now(), await statesOfDrills(drills, reports, signal))[0].state;
  }

  async expectState() {
    const isProven = this.model.isProven(this.mirrors);
    const state = await this.state();
    if (!isProven) expect(state, "status").not.toBe("proven");
    else if (!this.isTroubled && this.isFileKnown && this.model.runs.at(-1).isStored)
      expect(state, "status").toBe("proven");
    expect(await this.stateOnDashboard(), "the dashboard").toBe(state);
  }

  step() {
    const { random } = this;
    const action = random.weighted({ run: 14, kill: 1, adHoc: 2, loseDisk: 1, loseState: 1, changeMirrors: 1 });
    if (action !== "run" && action !== "adHoc") return this[action]();
    const ending = random.weighted({
      passed: 12,
      failed: 2,
      error: 1,
      "objective-missed": 1,
      cancelled: 2,
      "bad input": 1,
    });
    return this.run(ending, { isAdHoc: action === "adHoc" });
  }
}

const seeds = Array.from({ length: SEQUENCES }, (_, n) => [FIRST_SEED + n, KEEPERS[(FIRST_SEED + n) % KEEPERS.length]]);

test.for(seeds)("sequence %i, on a runner that keeps %s, is proven only when the model agrees", async ([seed]) => {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2027, 0, 1) });
  Object.assign(world, { objects: new Map(), requests: [], diskFault: null, bucketRefuses: false });
  const site = new Site(seed);
  const story = [`mirrors ${site.mirrors}, keepRuns ${site.keepRuns}`];
  const next = async (act) => {
    vi.setSystemTime(Date.now() + site.random.pick([1, 1, 6, 24]) * HOUR);
    site.goToRunner();
    story.push(await act());
    site.goToRunner();
    await site.expectState();
  };
  try {
    for (let n = 0; n < STEPS; n++) await next(() => site.step());
    // Whatever has happened, a pass on each mirror mends it.
    site.mishap = () => ({});
    for (const _ of site.mirrors) await next(() => site.run("passed"));
    expect(await site.state()).toBe("proven");
  } catch (error) {
    error.message += `\nAfter:\n${story.join("\n")}`;
    throw error;
  }
});
