import { BaseSequencer } from "vitest/node";

/** Short files that run for long. */
const SLOW =
  /\/(simulator|package|campaign|differential|damage|discarded|drift|drops|init|server-copy|current)\.test\.ts$/;

/** A fresh clone has no timings, so vitest starts with the largest files, and a slow one would be left to run alone. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ project, moduleId }) => (project.config.isolate ? 0 : SLOW.test(moduleId) ? 1 : 2);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
