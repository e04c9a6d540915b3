function describeOutcome({ code, contents, backup, because, message }) {
  const reason = message ?? because;
  return [code, contents && `with ${contents}`, contents && backup && `from ${backup}`, reason && `(${reason})`]
    .filter(Boolean)
    .join(" ");
}

export function describeMismatch({ mismatch, target, drill, expected, actual, folder }) {
  const kept = process.env.KEEP_LABS ? `; kept in ${folder}` : "";
  const wanted = expected.map(describeOutcome).join(" or ");
  const { targets: _, ...keys } = drill;
  return `${mismatch} at ${target} ${JSON.stringify(keys)}: expected ${wanted}; got ${describeOutcome(actual)}${kept}`.replaceAll(
    "\n",
    " ",
  );
}

/** Counts what a run covered and what it found. */
export class Summary {
  counts = {
    histories: {},
    operations: {},
    drills: {},
    targets: {},
    "expected outcomes": {},
    "reasons for ambiguity": {},
    "undecidable histories": {},
    mismatches: { "false pass": 0, "false alarm": 0, "wrong code": 0, "simulator error": 0 },
  };

  count(group, key) {
    this.counts[group][key] = (this.counts[group][key] ?? 0) + 1;
  }

  add(history, results) {
    this.count("histories", history.tool);
    for (const { kind } of history.operations) this.count("operations", kind);
    for (const { command = "run", mirror, timeline, asksProduction } of history.drills)
      this.count(
        "drills",
        `${command}${mirror ? " with a mirror" : ""}${timeline ? " with timeline:" : ""}${asksProduction ? " with production:" : ""}`,
      );
    const undecidable = results.flatMap(({ undecidable, actual }) =>
      undecidable ? `${undecidable} (${actual.code})` : [],
    );
    for (const name of new Set(undecidable)) this.count("undecidable histories", name);
    for (const { target, expected, mismatch } of results) {
      this.count("targets", target.split(":")[0]);
      this.count("expected outcomes", expected.length > 1 ? "ambiguous" : expected[0].code);
      const reason = expected.find(({ because }) => because)?.because ?? "several faults";
      if (expected.length > 1) this.count("reasons for ambiguity", reason);
      if (mismatch) this.count("mismatches", mismatch);
    }
  }

  get clean() {
    return Object.values(this.counts.mismatches).every((count) => count === 0);
  }

  toString() {
    const lines = Object.entries(this.counts).map(([group, counts]) => {
      const sorted = Object.entries(counts).sort(([, a], [, b]) => b - a);
      return `${group}: ${sorted.map(([key, count]) => `${key} ${count}`).join("; ")}`;
    });
    return lines.join("\n");
  }
}
