// The club's mailer. It sends whatever the outbox shows as unsent, so on a restored copy it sends old mail again.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const sql = (query) => execFileSync("psql", [process.env.DATABASE_URL, "-XAtqc", query], { encoding: "utf8" }).trim();

async function send(address) {
  const server = connect(2525, "localhost");
  const envelope = ["HELO club.example.test", "MAIL FROM:<club@example.test>", `RCPT TO:<${address}>`, "DATA"];
  for (const line of [...envelope, "Subject: Your seat\r\n\r\nSee you there.\r\n.", "QUIT"]) {
    await once(server, "data");
    server.write(`${line}\r\n`);
  }
  await once(server.resume(), "close");
}

for (;;) {
  const next = sql(
    "select o.id, email from outbox o join student s on s.id = student_id where sent_at is null limit 1",
  );
  if (next) {
    const [id, address] = next.split("|");
    await send(address);
    sql(`update outbox set sent_at = now() where id = ${id}`);
  } else await sleep(1000);
}
