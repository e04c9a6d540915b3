// A small site for the tests to probe. It reaches the copy with psql, as its variables say.
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";

const TOKEN = "a+b/c&d=";
const sql = async (query) => (await promisify(execFile)("psql", [process.env.DATABASE_URL, "-XAtqc", query])).stdout;
const upload = `${process.env.UPLOADS}/notes.txt`;
const redirect = (location, headers) => [302, { location, ...headers }];

const pages = {
  "GET /health": async () => [200, {}, await sql("select 1")],
  "GET /login": () => [
    200,
    { "content-type": "text/html", "set-cookie": "visit=1; Secure; HttpOnly" },
    `<input name="token" value="${TOKEN.replace("&", "&amp;")}">`,
  ],
  "POST /login": async (request) => {
    const form = new URLSearchParams(await text(request));
    const isRight = form.get("token") === TOKEN && form.get("password") === "open sesame" && request.headers.cookie;
    return isRight ? redirect("/me", { "set-cookie": "session=yes" }) : [403];
  },
  "GET /me": async ({ headers }) =>
    headers.cookie?.includes("session=yes") ? [200, {}, await sql("select 'I am ' || user")] : redirect("/login"),
  "POST /enrol": async () => [201, {}, await sql("insert into booking(lesson_id, student_id) values (1, 1)")],
  "GET /student": async () => [200, {}, await sql("select email from student where id = 7")],
  "GET /forbidden": async () => [200, {}, await sql("table pg_authid")],
  "GET /upload": () => [200, {}, readFileSync(upload)],
  "PUT /upload": async (request) => [204, {}, writeFileSync(upload, await text(request))],
  "GET /large": () => [200, {}, Buffer.concat([Buffer.alloc(20_000_000, 0xfe), Buffer.from("the end")])],
  "GET /packed": () => [200, { "content-encoding": "gzip" }, gzipSync("unpacked")],
  "GET /short": () => [200, { "content-length": 100, connection: "close" }, "too little"],
  "GET /away": () => redirect("https://sso.example.test/student7"),
  "GET /moved": () => redirect("/packed"),
  "POST /book": () => redirect("/login"),
  "GET /loop": () => redirect("/loop"),
  "GET /hang": () => new Promise(() => {}),
  "GET /die": () => process.kill(process.pid, "SIGKILL"),
};

console.log(process.env);
writeFileSync("web.pid", String(process.pid));
createServer(async (request, response) => {
  const answer = async () => pages[`${request.method} ${request.url}`](request);
  const [status, headers, body] = await answer().catch(() => [500]);
  response.writeHead(status, headers).end(body);
}).listen(Number(process.env.PORT ?? 8080), "127.0.0.1");
