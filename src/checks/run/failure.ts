import { count } from "../../core/units.ts";
import { ServerLost } from "../../postgres/lost-server.ts";
import type { Failure } from "../../result/report.ts";
import type { CheckOutcome } from "./one.ts";

const NAMED = 3;

/**
 * Bad data outranks a fault of this machine, which says nothing about the backup. A warning fails nothing, unless its
 * sandbox was not isolated or the server was lost under it.
 */
export function failureOf(outcomes: CheckOutcome[]): Failure | null {
  const unmet = outcomes.filter(({ result }) => result.severity === "error" && !/passed|skipped/.test(result.status));
  const blamed = unmet.filter(({ fault }) => !fault).map(({ result }) => result);
  const damaged = blamed.filter(({ type }) => type === "integrity");
  if (damaged.length > 0) {
    return {
      code: "integrity-failed",
      message: damaged.map(({ message }) => message).join(" "),
      hint: "The damage may be in production too: drill a new full backup to see, since pg_amcheck finds only some kinds. To look for a sound backup, use pgrehearse run --backup LABEL.",
    };
  }
  if (blamed.length > 0) {
    const named = blamed
      .slice(0, NAMED)
      .map(({ name, database, message }) => `"${name}"${database ? ` in the database ${database}` : ""}: ${message}`);
    return {
      code: "check-failed",
      message: `${count(blamed.length, "check")} did not pass. ${named.join(" ")}`,
      hint: blamed.some(({ status }) => status === "failed")
        ? "Look at the rows that it names."
        : "Correct the check in the drill file; if it is right, the data that it needs is not in the copy.",
    };
  }
  const lost = outcomes.find(({ fault }) => fault instanceof ServerLost);
  const { fault, result } =
    lost ?? unmet[0] ?? outcomes.find(({ fault }) => fault?.code === "isolation-unproven") ?? {};
  return fault ? { code: fault.code, message: result?.message ?? fault.message, hint: fault.hint } : null;
}
