// Sends the outbox as mailers do, with STARTTLS and a login, and calls a provider through the proxy in both ways.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { connect as startTls } from "node:tls";

async function say(socket, line) {
  if (line) socket.write(`${line}\r\n`);
  for (let heard = ""; ; ) {
    heard += await once(socket, "data");
    if (/^[45]/.test(heard)) throw new Error(heard);
    if (/^\d+ .*\r\n/m.test(heard)) return;
  }
}

const plain = connect(587, "smtp.internal");
for (const line of [null, "EHLO club", "STARTTLS"]) await say(plain, line);
const mail = startTls({ socket: plain, servername: "smtp.internal" });
for (const line of ["EHLO club", `AUTH PLAIN ${btoa("\0club\0mail-password")}`]) await say(mail, line);
const claim = "update outbox set sent = true where not sent returning id";
for (const id of String(execFileSync("psql", ["-XAtqc", claim])).match(/\d+/g)) {
  const envelope = ["MAIL FROM:<club@example.test>", `RCPT TO:<student${id}@example.test>`, "DATA"];
  for (const line of [...envelope, "Subject: your seat\r\n\r\n."]) await say(mail, line);
}

const { hostname, port } = new URL(process.env.HTTPS_PROXY);
const [tunnel] = await once(
  request({ hostname, port, method: "CONNECT", path: "pay.example.test:443" }).end(),
  "connect",
);
const [hook] = await once(request({ hostname, port, path: "http://hooks.example.test/student7" }).end(), "response");
if (tunnel.statusCode !== 403 || hook.statusCode !== 403) process.exit(1);
setInterval(() => {}, 1000);
