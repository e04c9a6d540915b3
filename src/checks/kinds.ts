import type { CheckSpec, SpecOf } from "../spec/checks.ts";
import type { Check } from "./check.ts";
import { capacity } from "./kinds/capacity.ts";
import { command } from "./kinds/command.ts";
import { erased } from "./kinds/erased.ts";
import { freshness } from "./kinds/freshness.ts";
import { media } from "./kinds/media.ts";
import { reconcile } from "./kinds/reconcile.ts";
import { reference } from "./kinds/reference.ts";
import { sql } from "./kinds/sql.ts";
import { unique } from "./kinds/unique.ts";

const KINDS: { [Type in CheckSpec["type"]]: Check<SpecOf<Type>> } = {
  unique,
  capacity,
  reference,
  sql,
  freshness,
  media,
  erased,
  reconcile,
  command,
};

export function kindOf(spec: CheckSpec): Check<CheckSpec> {
  return KINDS[spec.type] as Check<CheckSpec>;
}
