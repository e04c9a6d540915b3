// The club's site, as small as it can be: a form with a token, and a booking. It reaches the database with psql.
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const sql = (query) => execFileSync("psql", [process.env.DATABASE_URL, "-XAtqc", query], { encoding: "utf8" }).trim();

const pages = {
  "GET /": (_request, response) => {
    const token = randomUUID();
    response.setHeader("set-cookie", `token=${token}`);
    return `<h1>${sql("select count(*) from lesson")} lessons</h1>
      <form method="post" action="/enrol"><input type="hidden" name="token" value="${token}">
      Student <input name="student" value="2999"> Lesson <input name="lesson" value="200"> <button>Enrol</button></form>`;
  },
  "POST /enrol": async (request) => {
    const form = new URLSearchParams(await text(request));
    if (!request.headers.cookie?.includes(`token=${form.get("token")}`)) throw new Error("the token is wrong");
    const values = ["lesson", "student"].map((name) => Number.parseInt(form.get(name), 10));
    return `You are enrolled: booking ${sql(`insert into booking (lesson_id, student_id) values (${values}) returning id`)}.`;
  },
};

createServer(async (request, response) => {
  const page = pages[`${request.method} ${request.url}`];
  try {
    const body = await page?.(request, response);
    response.writeHead(page ? 200 : 404, { "content-type": "text/html" }).end(body);
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
}).listen(8080, "127.0.0.1");
