import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sharedLab } from "../support/shared-lab.ts";

export const PASSWORD = "only the app/knows";

const ROLES = `
create table outbox(id serial primary key, sent boolean not null default false);
insert into outbox select from generate_series(1, 12);
create role app login password '${PASSWORD}';
create role mailer login;
create role expired login password '${PASSWORD}' valid until '2020-01-01';
create role barred nologin password '${PASSWORD}';
create role limited login password '${PASSWORD}' connection limit 0;
alter role postgres password '${PASSWORD}';
grant all on all tables in schema public to app, mailer;
grant all on all sequences in schema public to app;`;

/** One backup for all of a file's drills, and a folder of uploads that only its owner may read. */
export function labWithRoles() {
  return sharedLab(async (lab) => {
    const live = await lab.club({ before: ROLES });
    await mkdir(lab.path("uploads"), { mode: 0o700 });
    await writeFile(lab.path("uploads/notes.txt"), "as deployed", { mode: 0o600 });
    lab.defaults.integrity = "off";
    return { live };
  });
}

export const program = (name) => ({ run: ["node", `${name}.mjs`], files: [join(import.meta.dirname, `${name}.mjs`)] });

export const web = (keys = {}) => ({
  name: "web",
  ...program("web"),
  role: "app",
  ready: "http://localhost:8080/health",
  timeout: "20s",
  ...keys,
});

export const http = (name, path, keys = {}) => ({ name, type: "http", url: `http://localhost:8080${path}`, ...keys });
