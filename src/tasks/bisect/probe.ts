import { type Verification, verify } from "../../checks/verify.ts";
import { DrillError, type FailureCode } from "../../core/errors.ts";
import type { Drill } from "../../drill/file/schema.ts";
import type { Server } from "../../postgres/server.ts";
import type { ReplayedServer, RestoredCluster } from "../../recovery/physical/cluster.ts";
import type { StopLookup } from "../../recovery/physical/feed/feed.ts";
import type { StopPoint } from "../../recovery/physical/stop.ts";
import type { CheckSpec } from "../../spec/checks.ts";
import type { IncidentRun } from "../incident/inquiry.ts";
import type { Relation } from "../incident/names.ts";
import { relationsIn, viewAt } from "../incident/view.ts";
import type { Mark } from "./marks.ts";

export interface Probe {
  stop: StopPoint;
  /** False too if the check raised an error, as it does when its table is gone, or found nothing to examine. */
  passed: boolean;
  verification: Verification;
  /** Where it failed: the tables around that point, to name what the commit there touched. */
  relations: Relation[];
}

/** Runs one check at points in the past. */
export class Prober {
  count = 0;
  /** The quickest so far. */
  costMs = Number.POSITIVE_INFINITY;
  readonly database: string;
  private readonly drill: Drill;

  constructor(
    private readonly inquiry: IncidentRun,
    readonly check: CheckSpec,
  ) {
    this.database = check.database ?? inquiry.drill.database;
    // Repeating erasures would repair the very thing that is looked for.
    const asItWas = { ...check, severity: "error", reapply: undefined } as CheckSpec;
    this.drill = { ...inquiry.drill, checks: [asItWas], integrity: "off", outbound: { queues: [] } };
  }

  async probe(copy: RestoredCluster, destination: StopLookup): Promise<Probe> {
    const began = performance.now();
    const probe = await viewAt(
      copy,
      destination,
      (arrival) => this.ask(arrival),
      (answer) => answer !== null,
    );
    this.count++;
    this.costMs = Math.min(this.costMs, performance.now() - began);
    return probe as Probe;
  }

  async probeCommit(copy: RestoredCluster, { before, after, dropsFiles }: Mark): Promise<Probe> {
    const doomed = dropsFiles
      ? await viewAt(
          copy,
          () => before,
          ({ server }) => this.relations(server),
        )
      : [];
    const probe = await this.probe(copy, () => after);
    return { ...probe, relations: [...doomed, ...probe.relations] };
  }

  private relations(server: Server): Promise<Relation[]> {
    return relationsIn(server, this.database, this.inquiry.session.guard.signal);
  }

  /** Null if only a promoted copy can answer. */
  private async ask({ server, stop }: ReplayedServer): Promise<Probe | null> {
    if (server.paused && this.check.type === "command") return null;
    const { session, run, attempt } = this.inquiry;
    const { workspace } = await session.open();
    const recoveredTo = stop.lastTime ?? attempt.plan?.backup.startedBy ?? 0;
    const quiet = { ...run, signal: session.guard.signal, emit: () => {} };
    const subject = { server, recoveredTo, scratchDir: workspace.folder("checks") };
    const verification = await session.guard.race(verify(quiet, this.drill, subject));
    if (verification.needsPromotion && server.paused) return null;
    const { failure, checks } = verification;
    if (failure && failure.code !== "check-failed") {
      throw new DrillError(failure.code as FailureCode, failure.message, failure.hint);
    }
    const [result] = checks;
    // Taking no answer for a failure would blame an innocent commit.
    if (result?.status === "error" && (result.durationMs ?? 0) >= this.check.timeout - 1) {
      throw new DrillError("stalled", `The check "${this.check.name}" ran out of time.`, "Raise its timeout.");
    }
    return { stop, passed: !failure, verification, relations: failure ? await this.relations(server) : [] };
  }
}
