import type { CheckSpec, SpecOf } from "../../spec/checks.ts";
import { CheckError, type CheckKind } from "../check.ts";
import { capacity } from "./capacity.ts";
import { command } from "./command.ts";
import { drift } from "./drift.ts";
import { erased } from "./erased.ts";
import { freshness } from "./freshness.ts";
import { media } from "./media.ts";
import { reconcile } from "./reconcile.ts";
import { reference } from "./reference.ts";
import { sql } from "./sql.ts";
import { unique } from "./unique.ts";

/** It keeps a session with the services, so it is they that run it. */
const http: CheckKind<SpecOf<"http">> = {
  examine: () => Promise.reject(new CheckError("It needs the services, which only a drill starts.")),
};

const KINDS: { [Type in CheckSpec["type"]]: CheckKind<SpecOf<Type>> } = {
  unique,
  capacity,
  reference,
  sql,
  freshness,
  media,
  erased,
  reconcile,
  command,
  http,
  drift,
};

export function kindOf(spec: CheckSpec): CheckKind<CheckSpec> {
  return KINDS[spec.type] as CheckKind<CheckSpec>;
}
