import { formatDuration } from "../../core/units.ts";
import type { Report } from "../../result/report.ts";
import type { ServiceFacts } from "../../result/services.ts";
import { type Cell, type Section, type Tone, table } from "../document.ts";
import { formatOptionalDuration, joined } from "../words.ts";

const TONES: Record<ServiceFacts["status"], Tone> = { ready: "good", running: "good", failed: "bad", skipped: "muted" };
const LOGINS = { tested: "password checked", untested: "login not tested", refused: "login refused" };

export function servicesSection({ services = [] }: Report): Section {
  const rows = services.map((service): Cell[] => [
    { text: service.status, tone: TONES[service.status] },
    { text: service.name, notes: notesOn(service) },
    { text: service.role ?? "", notes: service.login ? [LOGINS[service.login]] : [] },
    formatOptionalDuration(service.readyMs),
  ]);
  return { title: "Services", blocks: table(["Result", "Service", "Role", ">Ready after"], rows) };
}

function notesOn({ message, image, coldMs, warmMs, isolation }: ServiceFacts): string[] {
  const proof =
    isolation && `isolated: network interfaces ${joined(isolation.interfaces)}; uid ${isolation.uid ?? "its image's"}`;
  return [message ?? "", image ?? "", coldAndWarm(coldMs, warmMs), proof ?? ""].filter(Boolean);
}

export function coldAndWarm(coldMs: number | null | undefined, warmMs: number | null | undefined): string {
  return joined([
    typeof coldMs === "number" && `first answer in ${formatDuration(coldMs)}`,
    typeof warmMs === "number" && `${formatDuration(warmMs)} when warm`,
  ]);
}
