import { DrillError } from "../../core/errors.ts";
import { redact } from "../../core/secrets.ts";
import { timeOrNull } from "../../core/time.ts";
import type { Drill } from "../../drill/file/schema.ts";
import { inOrderOfMerit } from "../../drill/mirrors/choice.ts";
import { standingAmong } from "../../drill/mirrors/describe.ts";
import { mirrorsToCompare, type SurveyedMirror, type SurveySite, surveyMirrors } from "../../drill/mirrors/survey.ts";
import { type ListedSource, readRepository } from "../../drill/stages/open.ts";
import { type ListedWindow, listWindow } from "./window.ts";

export interface ListedMirror {
  number: number;
  location: string;
  isShown: boolean;
  answered: boolean;
  isFurthest: boolean;
  /** The time of its newest data. */
  endsAt: string | null;
  standing: string;
  window?: ListedWindow;
}

/** The mirror that a restore would read, unless `wanted` names another, and how each stands. */
export async function readBestMirror(
  drill: Drill,
  wanted: number | undefined,
  site: SurveySite,
): Promise<ListedSource & { mirrors?: ListedMirror[]; window?: ListedWindow }> {
  const listed = await mirrorsToCompare(drill, wanted);
  if (listed.length < 2) {
    const own = { ...drill, source: listed[0]?.source ?? drill.source };
    const answer = await readRepository(own, site.scope, site.signal, site);
    return { ...answer, window: await listWindow(own, answer, site) };
  }
  const { mirrors } = await surveyMirrors(drill, listed, wanted, site);
  const shown = inOrderOfMerit(mirrors, {}).find(({ number }) => number === (wanted ?? number)) as SurveyedMirror;
  if (shown.answer instanceof DrillError) throw shown.answer;
  const describe = async (mirror: SurveyedMirror): Promise<ListedMirror> => ({
    number: mirror.number,
    location: redact(mirror.location),
    isShown: mirror === shown,
    answered: !(mirror.answer instanceof DrillError),
    isFurthest: mirror.isFurthest,
    endsAt: timeOrNull(mirror.time),
    standing: redact(standingAmong(mirror, mirrors)),
    window:
      mirror.answer instanceof DrillError
        ? undefined
        : await listWindow({ ...drill, source: mirror.source }, mirror.answer, site),
  });
  const described = await Promise.all(mirrors.map(describe));
  return { ...shown.answer, mirrors: described, window: described.find(({ isShown }) => isShown)?.window };
}
