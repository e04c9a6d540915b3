import { MalformedData } from "../../formats/malformed.ts";
import { readScript } from "../../formats/sql-script.ts";
import { NAME, unquoted } from "./identifiers.ts";
import { RowSurvey } from "./row-survey.ts";

const NAMES = `${NAME}(?:, ${NAME})*`;

const pattern = (source: string): RegExp => new RegExp(source, "s");
const USES_ROLES = [
  String.raw`^ALTER .* OWNER TO (${NAME});\s*$`,
  String.raw`^(?:GRANT|REVOKE|ALTER DEFAULT PRIVILEGES) .* (?:TO|FROM) (${NAME})(?: WITH [A-Z, ]+)?(?: GRANTED BY ${NAME})?;\s*$`,
  `^GRANT (${NAME}) TO `,
  `^(?:ALTER DEFAULT PRIVILEGES FOR ROLE|CREATE USER MAPPING FOR|ALTER ROLE|CREATE TABLESPACE ${NAME} OWNER) (${NAME})`,
  `^SET SESSION AUTHORIZATION ('(?:[^']|'')+'|${NAME});`,
  `^CREATE POLICY ${NAME} ON ${NAME}\\.${NAME}(?: AS RESTRICTIVE)?(?: FOR \\w+)? TO (${NAMES})`,
].map(pattern);
const USES_TABLESPACE = pattern(`^(?:SET default_tablespace|CREATE DATABASE .* TABLESPACE) = (${NAME})`);
const CREATES = pattern(`^CREATE (ROLE|TABLESPACE|DATABASE|EXTENSION|SCHEMA) (?:IF NOT EXISTS )?(${NAME})`);
const CONNECTS = pattern(String.raw`^\\connect (?:-reuse-previous=on "dbname='(.*)'"|(${NAME}))`);
const CREATES_TABLE = pattern(String.raw`^CREATE (?:UNLOGGED )?TABLE (?:${NAME}\.)?(${NAME})`);
export const ROW_SECURITY_ON = /^SET row_security = on;/m;
export const NAMES_LOCALE = pattern(
  `^(?:CREATE DATABASE |CREATE COLLATION .*\\(provider = libc,|ALTER (?:DATABASE|ROLE) .* SET "?lc_)`,
);
export const VERSION = /^-- Dumped (?:from database|by pg_dump) version (\d+)/;
const LANDMARK = /^-- PostgreSQL database (?:cluster )?dump( complete)?\s*$/;
/** Most lines are none of the above, and a dump made with --inserts has millions. */
const MAY_MATTER = /^(?:--|\\c|SET|ALTER|GRANT|REVOKE|CREATE|COPY| {4})/;

/** A dump that lacks either is no backup. */
export interface DumpContents {
  hasTables: boolean;
  hasRows: boolean;
}

/** What a dump's SQL needs from a server. Names are bytes, held as Latin-1. */
export class ScriptSurvey implements DumpContents {
  readonly used = { ROLE: new Set<string>(), TABLESPACE: new Set<string>() };
  readonly created = Object.fromEntries(
    ["ROLE", "TABLESPACE", "DATABASE", "EXTENSION", "SCHEMA"].map((kind) => [kind, new Set()]),
  ) as Record<"ROLE" | "TABLESPACE" | "DATABASE" | "EXTENSION" | "SCHEMA", Set<string>>;
  /** By extension: a database that has it, or null for the one that the script is run in. */
  readonly homes = new Map<string, string | null>();
  /** That of the script's text. */
  encoding = "UTF8";
  /** That of the database which it creates. */
  databaseEncoding: string | undefined;
  /** The latest that it names, of a server or of pg_dump. */
  postgresMajor: number | null = null;
  /** That of the server which was dumped, whose definitions a later one may refuse. */
  serverMajor: number | null = null;
  hasTables = false;
  hasRows = false;
  /** Without their schemas. */
  readonly tables = new Set<string>();
  /** pg_dump was allowed to leave out the rows that its role could not see. Only a script records that. */
  usedRowSecurity = false;
  hasCarriageReturns = false;
  /** Whether a column's values, or their equality, depend on which letters the database's locale knows. */
  foldsCase = false;
  /** It has tables in a database that it does not create, as pg_dumpall has in postgres. */
  fillsExistingDatabase = false;
  readonly linesWithLocales: string[] = [];
  /** For each database that has TimescaleDB, in order: its version, or null if that is not recorded. */
  readonly timescaleVersions: (string | null)[] = [];
  readonly rows = new RowSurvey(
    (role) => this.used.ROLE.add(role),
    (version) => this.timescaleVersions.splice(-1, 1, version),
  );
  private database: string | null = null;
  private unfinished = 0;

  /** psql accepts a script that was cut between two statements; only pg_dump's last words show that it is whole. */
  static async of(chunks: AsyncIterable<Buffer>, extent: "whole" | "until rows" = "whole"): Promise<ScriptSurvey> {
    return new ScriptSurvey().add(chunks, extent);
  }

  async add(chunks: AsyncIterable<Buffer>, extent: "whole" | "until rows" = "whole"): Promise<this> {
    for await (const pieces of readScript(chunks)) {
      for (const piece of pieces) {
        if (typeof piece !== "string") this.rows.readRows(piece);
        else this.read(piece);
      }
      if (extent === "until rows" && this.hasRows) return this;
    }
    if (this.unfinished > 0) throw new MalformedData('it is cut short: it does not end with "dump complete"');
    return this;
  }

  get createsRoles(): boolean {
    return this.created.ROLE.size > 0;
  }

  /** What it refers to and does not create. */
  lacks(kind: "ROLE" | "TABLESPACE"): string[] {
    return [...this.used[kind]].filter((name) => !this.created[kind].has(name) && !/^(pg_.*|public|)$/s.test(name));
  }

  private read(line: string): void {
    this.rows.readLine(line);
    if (!MAY_MATTER.test(line)) return;
    const landmark = LANDMARK.exec(line);
    if (landmark) this.hasCarriageReturns = line.endsWith("\r\n");
    if (landmark) this.unfinished += landmark[1] ? -1 : 1;
    this.hasRows ||= /^(?:COPY |-- Data for Name: )/.test(line);
    const major = VERSION.exec(line)?.[1];
    if (major) this.postgresMajor = Math.max(this.postgresMajor ?? 0, Number(major));
    if (major && line.startsWith("-- Dumped from")) this.serverMajor = Number(major);
    if (line.startsWith("--")) return;
    this.foldsCase ||= /^ {4}.* GENERATED ALWAYS AS .*\b(?:lower|upper)\b/s.test(line);
    if (line.startsWith(" ")) return;
    this.usedRowSecurity ||= ROW_SECURITY_ON.test(line.slice(0, 30));
    const table = CREATES_TABLE.exec(line)?.[1];
    if (table) this.tables.add(unquoted(table));
    if (table) this.fillsExistingDatabase ||= !this.created.DATABASE.has(this.database ?? "");
    if (NAMES_LOCALE.test(line)) this.linesWithLocales.push(line);
    this.hasTables ||= /^CREATE (?:(?:UNLOGGED )?TABLE|EXTENSION) /.test(line);
    this.databaseEncoding = /^CREATE DATABASE .* ENCODING = '(\w+)'/s.exec(line)?.[1] ?? this.databaseEncoding;
    this.encoding = /^SET client_encoding = '(\w+)';/.exec(line)?.[1] ?? this.encoding;
    const [, quoted, plain] = CONNECTS.exec(line) ?? [];
    this.database = quoted?.replaceAll('""', '"').replace(/\\(.)/gs, "$1") ?? (plain ? unquoted(plain) : this.database);
    const [, kind, name = ""] = CREATES.exec(line) ?? [];
    if (kind) this.created[kind as "ROLE"].add(unquoted(name));
    if (kind === "EXTENSION") this.homes.set(unquoted(name), this.database);
    if (kind === "EXTENSION" && unquoted(name) === "timescaledb") this.timescaleVersions.push(null);
    this.foldsCase ||= kind === "EXTENSION" && unquoted(name) === "citext";
    const tablespace = USES_TABLESPACE.exec(line)?.[1];
    if (tablespace) this.used.TABLESPACE.add(unquoted(tablespace));
    for (const uses of USES_ROLES)
      for (const [role] of uses.exec(line)?.[1]?.matchAll(new RegExp(`^'.*'$|${NAME}`, "gs")) ?? [])
        if (role !== "DEFAULT") this.used.ROLE.add(unquoted(role));
  }
}
