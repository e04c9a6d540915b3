import pg from "pg";
import { codeOf, DrillError, isDiskFull } from "../../core/errors.ts";
import { inParallel } from "../../core/parallel.ts";
import { count } from "../../core/units.ts";
import { findColumn, findTable, type Table } from "../../postgres/catalog/tables.ts";
import type { SpecOf } from "../../spec/checks.ts";
import { openStorage } from "../../storage/open.ts";
import type { Storage } from "../../storage/storage.ts";
import { type CheckContext, type CheckFinding, type CheckKind, MAX_SAMPLES } from "../check.ts";
import { factsIn, MediaStore, type ObjectFacts } from "../keys/media-store.ts";
import { PartitionedKeys, parts } from "../keys/partitioned-keys.ts";
import { rowLabel, rowsOf } from "../queries/fragments.ts";
import { describeRows } from "../queries/wording.ts";

type MediaSpec = SpecOf<"media">;

const FAULTS = {
  missing: "whose object is missing",
  outsideStore: "whose key leaves the store",
  wrongSize: "whose object has another size",
  wrongChecksum: "whose object has another checksum",
};
const READERS = 8;

export const media: CheckKind<MediaSpec> = {
  async examine(spec, context) {
    try {
      const storage = await openStorage(spec.store, context.outages);
      context.scope.defer(() => storage.close());
      return await new MediaAudit(spec, context, storage).run();
    } catch (error) {
      if (!(error instanceof DrillError && error.code === "source-unavailable")) throw error;
      throw new DrillError("store-unavailable", error.message, error.hint, { cause: error });
    }
  },
};

/** Joins the rows' keys with one listing of the store. A row's note is its size, its checksum and its label. */
class MediaAudit {
  private readonly counts = { missing: 0, outsideStore: 0, wrongSize: 0, wrongChecksum: 0 };
  private readonly apart = { objects: 0, unreferenced: 0, deletedAfterTarget: 0 };
  private readonly samples: string[] = [];
  private readonly store: MediaStore;

  constructor(
    private readonly spec: MediaSpec,
    private readonly context: CheckContext,
    private readonly storage: Storage,
  ) {
    this.store = new MediaStore(storage, context.signal);
  }

  async run(): Promise<CheckFinding> {
    const [wanted, objects, absent] = [this.spill(), this.spill(), this.spill()];
    const examined = await this.readRows(wanted);
    await this.store.list(objects, Boolean(this.spec.size ?? this.spec.checksum));
    this.apart.objects = objects.size;
    for (const part of parts(this.context.signal)) await this.join(part, wanted, await objects.index(part), absent);
    if (absent.size > 0) await this.accountFor(absent);

    const faults = Object.entries(this.counts).filter(([, n]) => n > 0) as [keyof typeof FAULTS, number][];
    const { unreferenced, deletedAfterTarget } = this.apart;
    const wrong = faults.map(([fault, n]) => `${count(n, "row")} ${FAULTS[fault]}`);
    const harmless = [
      deletedAfterTarget > 0 && `${count(deletedAfterTarget, "row")} whose object was deleted after the target`,
      unreferenced > 0 && `${count(unreferenced, "object")} that no row refers to`,
    ].filter(Boolean);
    const sentences = [
      wrong.length > 0 &&
        `Expected each row of ${describeRows(this.spec)} to have its object in ${this.storage.location}, but found ${wrong.join("; ")}.`,
      harmless.length > 0 && `Not counted as violations: ${harmless.join("; ")}.`,
    ].filter(Boolean);
    return {
      examined,
      violations: faults.reduce((sum, [, n]) => sum + n, 0),
      message: sentences.join(" ") || null,
      samples: this.samples,
      counts: { ...this.counts, ...this.apart },
    };
  }

  private async readRows(into: PartitionedKeys): Promise<number> {
    const session = await this.context.begin();
    const table = await findTable(session, this.spec.table);
    const facts = [this.spec.size, this.spec.checksum].map((name) => (name ? findColumn(table, name).sql : "''"));
    const note = `pg_catalog.concat(${facts.join(", E'\\x01', ")}, E'\\x01', ${rowLabel(table)})`;
    let examined = 0;
    await session.client.query("set local bytea_output = hex");
    await session.stream<[string | null, string]>(
      `select ${keyOf(table, this.spec)}, ${note} from ${rowsOf(table, this.spec.where)}`,
      ([key, note]) => {
        if (key === null) return;
        examined++;
        const path = this.store.pathOf(key);
        if (path === null) this.blame("outsideStore", note);
        else into.add(path, note);
      },
    );
    return examined;
  }

  private async join(
    part: number,
    wanted: PartitionedKeys,
    objects: Map<string, string>,
    absent: PartitionedKeys,
  ): Promise<void> {
    const used = new Set<string>();
    const doubts: [string, string, string | undefined][] = [];
    await wanted.read(part, (path, note) => {
      const object = objects.get(path);
      if (object !== undefined) used.add(path);
      if (object === undefined && !this.store.hasLinks) absent.add(path, note);
      else if (object !== "") doubts.push([path, note, object]);
    });
    this.apart.unreferenced += objects.size - used.size;
    await inParallel(doubts, READERS, this.context.signal, async ([path, note, object]) => {
      try {
        const facts = object === undefined ? await this.store.followLinks(path) : factsIn(object);
        if (facts === null) absent.add(path, note);
        else if (facts === "outside") this.blame("outsideStore", note);
        else await this.compare(path, note, facts);
      } catch (error) {
        throw withoutKey(error, this.storage.location);
      }
    });
  }

  private async compare(path: string, note: string, facts: ObjectFacts): Promise<void> {
    const [size, checksum] = note.split("\x01");
    if (size && Number(size) !== facts.size) this.blame("wrongSize", note);
    else if (checksum && !(await this.store.hasDigest(path, facts, checksum))) this.blame("wrongChecksum", note);
  }

  /** An object that a versioned bucket lost only after the target was there at the time, and can be brought back. */
  private async accountFor(absent: PartitionedKeys): Promise<void> {
    const deleted = this.spill();
    for await (const page of this.storage.walkDeletions("", this.context.signal)) {
      for (const { path, deletedAt } of page) if (deletedAt > this.context.recoveredTo) deleted.add(path, "");
    }
    for (const part of parts(this.context.signal)) {
      const later = await deleted.index(part);
      await absent.read(part, (path, note) => {
        if (later.has(path)) this.apart.deletedAfterTarget++;
        else this.blame("missing", note);
      });
    }
  }

  private blame(fault: keyof typeof FAULTS, note: string): void {
    this.counts[fault]++;
    const label = this.samples.length < MAX_SAMPLES && note.split("\x01")[2];
    if (label) this.samples.push(label);
  }

  private spill(): PartitionedKeys {
    return new PartitionedKeys(this.context.scope, this.context.scratchDir);
  }
}

/** A store's complaint about one object names it, and its key is row data. */
function withoutKey(error: unknown, store: string): unknown {
  const code = (error instanceof DrillError && codeOf(error.cause)) || codeOf(error);
  if (code === undefined || isDiskFull(error)) return error;
  const hint = error instanceof DrillError ? error.hint : "Check the store's permissions and its disk.";
  return new DrillError("store-unavailable", `An object in ${store} could not be read (${code}).`, hint);
}

/** The template as SQL. It is NULL if any of its columns is. */
function keyOf(table: Table, { key, column }: MediaSpec): string {
  const pieces = key ? key.split(/\{([^{}]+)\}/) : ["", column ?? ""];
  const text = (name: string): string => `${findColumn(table, name).sql}::pg_catalog.text`;
  const sql = pieces.flatMap((piece, index) => (index % 2 === 1 ? text(piece) : piece ? pg.escapeLiteral(piece) : []));
  return column ? `case when ${text(column)} is not null then ${sql.join(" || ")} end` : sql.join(" || ");
}
