import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import { type Scope, withScope } from "../core/scope.ts";
import type { Run } from "../result/run.ts";
import { type Answer, attempt, type Question } from "./attempt.ts";
import type { Subject } from "./check.ts";
import { Session } from "./session.ts";

/** Each query has parallel workers of its own, and some checks wait on a store rather than on the copy. */
const AT_ONCE = Math.min(Math.max(availableParallelism(), 4), 8);

/**
 * Asks read-only questions in parallel. A superuser's query can still reach outside its transaction, by dblink or by
 * ending other sessions; so all see one snapshot taken beforehand, and one that lost its session is asked again alone.
 */
export async function askTogether(
  run: Run,
  subject: Subject,
  questions: Question[],
  onAnswer: (question: Question, answer: Answer) => void,
): Promise<void> {
  const company = questions.length > 1;
  const cutOff: Question[] = [];
  for (const database of new Set(questions.map((question) => question.database))) {
    await withScope(async (scope) => {
      const snapshot =
        company && !subject.server.paused ? await holdSnapshot(scope, run, subject, database) : undefined;
      const here = questions.filter((question) => question.database === database);
      await pLimit(AT_ONCE).map(here, async (question) => {
        const answer = await attempt(run, subject, question, { snapshot: snapshot?.id });
        const disturbed =
          answer.fault?.code === "sandbox-unavailable" || (answer.result.status === "error" && snapshot?.lost);
        if (company && disturbed) cutOff.push(question);
        else onAnswer(question, answer);
      });
    });
  }
  for (const question of cutOff) onAnswer(question, await attempt(run, subject, question));
}

/** If the database cannot be opened, each question finds that out and reports it. */
async function holdSnapshot(
  scope: Scope,
  { signal }: Run,
  { server }: Subject,
  database: string,
): Promise<{ id: string; lost: boolean } | undefined> {
  const session = await Session.open(scope, server, database, { signal }).catch(() => undefined);
  if (!session) return undefined;
  const { id } = await session.one("select pg_catalog.pg_export_snapshot() as id");
  const snapshot = { id, lost: false };
  session.client.on("error", () => {
    snapshot.lost = true;
  });
  return snapshot;
}
