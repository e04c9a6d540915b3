/** Asks global-setup.ts for one of the servers that the files of a run share. */
export async function askForServer(path) {
  const answer = await fetch(`${process.env.TEST_SERVERS}${path}`, { headers: { connection: "close" } });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.text();
}
