import { hash } from "node:crypto";
import { QUESTIONS } from "./questions.ts";

const SCANS = ["seqscan", "indexscan", "indexonlyscan", "bitmapscan", "sort"];
const PATHS = {
  heap: ["seqscan", "sort"],
  index: ["indexscan"],
  "index only": ["indexscan", "indexonlyscan"],
  bitmap: ["bitmapscan", "sort"],
};
const settingsOf = (path) => SCANS.map((scan) => `-c enable_${scan}=${PATHS[path].includes(scan)}`).join(" ");

/**
 * Damage can send a scan round in circles, where it may ignore statement_timeout, so the client keeps the time.
 * The rows that such a scan returns must not fill our memory.
 */
const [PATIENCE_MS, MOST_ROWS] = [30_000, 100_000];
const TIMED_OUT = "Query read timeout";

/**
 * Asks a stock server every question through every path.
 * Gives the heap's `answers`, and the `contradictions` of the copy with itself: each has `about` and `text`.
 */
export async function interrogate(server) {
  const clients = {};
  for (const path of Object.keys(PATHS)) clients[path] = await server.connect(settingsOf(path), PATIENCE_MS);
  let hasCrashed = false;
  clients.heap.on("error", () => (hasCrashed = true));
  const [answers, contradictions] = [[], []];
  for (const question of QUESTIONS) {
    const { about, index, sql, paths, mustBeEmpty } = question;
    const contradict = (what) => contradictions.push({ about, index, text: `${sql}: ${what}` });
    try {
      const [heap, ...others] = await ask(clients, question);
      answers.push(heap.digest);
      if (mustBeEmpty && heap.rows > 0) contradict(`${heap.rows} rows`);
      const odd = others.findIndex(({ digest }) => digest !== heap.digest);
      if (odd >= 0) contradict(`heap and ${paths[odd + 1]} differ, with ${heap.rows} and ${others[odd].rows} rows`);
    } catch (error) {
      // Whatever was asked, a copy on which it hangs must fail the default drill.
      if (error.message === TIMED_OUT) contradictions.push({ about: "rows", text: `${sql}: it hangs` });
      else contradict(error.message);
      if (hasCrashed || error.severity !== "ERROR") break;
    }
  }
  await Promise.all(Object.values(clients).map((client) => client.end()));
  return { answers, contradictions };
}

async function ask(clients, { sql, keys, paths }) {
  const values = keys ? [(await clients.heap.query(keys)).rows[0].keys] : [];
  const whole = `select array(select q::text from (${sql} limit ${MOST_ROWS}) q)::text[] as rows`;
  const answers = [];
  for (const path of paths) {
    const [{ rows }] = (await clients[path].query(whole, values)).rows;
    answers.push({ rows: rows.length, digest: hash("md5", rows.sort().join()) });
  }
  return answers;
}
