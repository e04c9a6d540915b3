import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { DrillError, unknownCause } from "../../core/errors.ts";
import type { Scope } from "../../core/scope.ts";
import { lossOf } from "../../postgres/lost-server.ts";
import { connect, queryOnce, type Server, withClient } from "../../postgres/server.ts";
import type { RecoveredServer } from "../../recovery/recovery.ts";
import { HBA } from "../../recovery/server/settings.ts";
import type { ServiceSpec } from "../../spec/services.ts";
import { describeServiceError, faultBehind } from "./server-errors.ts";

/** The runner's own way in, made if a service's password is to guard the superuser that it had been using. */
const RUNNER_ROLE = "pgrehearse_runner";

const ROLE = `select rolsuper as "isSuperuser", rolpassword is null as "lacksPassword",
  case when rolvaliduntil < pg_catalog.now() then rolvaliduntil::text end as "expiredAt"
  from pg_catalog.pg_authid where rolname = $1`;

interface RoleFacts {
  isSuperuser: boolean;
  lacksPassword: boolean;
  expiredAt: string | null;
}

/** The restored roles of the services, and the copy's demand for their passwords. */
export class Logins {
  private constructor(
    /** The copy, as the runner can reach it from now on. */
    readonly server: Server,
    private readonly roles: ReadonlyMap<string, RoleFacts | undefined>,
  ) {}

  /** Until the scope closes, the copy asks for the password of each role that a service gives one for. */
  static async open(scope: Scope, copy: RecoveredServer, services: ServiceSpec[], folder: string): Promise<Logins> {
    const roles = new Map<string, RoleFacts | undefined>();
    const guarded = services.flatMap(({ role, password }) => (role && password ? [role] : []));
    const server = guarded.includes(copy.server.user) ? { ...copy.server, user: RUNNER_ROLE } : copy.server;
    await withClient(copy.server, copy.database, async (client) => {
      for (const { name, role, password } of services) {
        if (!role) continue;
        const [found] = (await client.query<RoleFacts>(ROLE, [role])).rows;
        roles.set(role, found);
        // They are off for the rest of the copy, but a login trigger has its say in a real login.
        if (found && server.major >= 17)
          await client.query(`alter role ${pg.escapeIdentifier(role)} set event_triggers = on`);
        if (!copy.lacksRole?.(role)) continue;
        if (!found || password) throw notInDump(name, role, found !== undefined);
        await client.query(`alter role ${pg.escapeIdentifier(role)} login`);
      }
      if (server !== copy.server) await client.query(`create role ${RUNNER_ROLE} superuser login`);
    });
    if (guarded.length > 0) {
      // For a role whose password is stored for SCRAM, md5 means SCRAM.
      const rules = guarded.map(pg.escapeIdentifier).map((role) => `local all ${role} md5\nhost all ${role} all md5\n`);
      scope.defer(async () => (await lossOf(server, copy.database)) ?? loadRules(server, copy.database, folder, HBA));
      await loadRules(server, copy.database, folder, rules.join("") + HBA);
    }
    return new Logins(server, roles);
  }

  isSuperuser(role: string): boolean {
    return this.roles.get(role)?.isSuperuser ?? false;
  }

  /** Logs in as the service will, since one that connects only on demand could pass its probes without ever trying. */
  async refusalOf(
    name: string,
    role: string,
    password: string | undefined,
    database: string,
  ): Promise<DrillError | null> {
    let wasAsked = false;
    const tell = (): string => {
      wasAsked = true;
      return password ?? "";
    };
    try {
      const client = await connect(this.server, database, { user: role, password: tell, options: "-c role=none" });
      await client.end();
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      const fault = faultBehind(error, database);
      if (fault) throw fault;
      const reason = error.code === "28P01" ? this.whyPasswordFailed(role) : describeServiceError(error);
      return new DrillError(
        "service-failed",
        `The service "${name}" cannot log in as "${role}": ${reason}.`,
        "It would be refused after a real recovery too. Correct the role in production, or the service's role, password or database in the drill file.",
      );
    }
    if (password && !wasAsked) throw new Error(`The copy let "${role}" in without asking for its password.`);
    return null;
  }

  private whyPasswordFailed(role: string): string {
    const facts = this.roles.get(role);
    if (!facts) return "the role does not exist";
    if (facts.expiredAt) return `the role's password expired at ${facts.expiredAt}`;
    return facts.lacksPassword ? "the role has no password" : "password authentication failed";
  }
}

function notInDump(service: string, role: string, hasStandIn: boolean): DrillError {
  const otherwise = hasStandIn ? ", or leave out the service's password" : "";
  return unknownCause(
    `The dump does not hold the role "${role}", so the login of the service "${service}" cannot be tested.`,
    `Drill a dump that has the roles, as pg_dumpall's does${otherwise}.`,
  );
}

/** A reload is only a signal, so this waits until new sessions show that the server has acted on it. */
async function loadRules(server: Server, database: string, folder: string, rules: string): Promise<void> {
  const file = join(folder, "hba.conf");
  await writeFile(file, rules);
  await server.sandbox.put(file, "hba.conf");
  const loadedAt = async (also = ""): Promise<string> =>
    (await queryOnce(server, database, `select pg_catalog.pg_conf_load_time()::text as at${also}`)).rows[0].at;
  const before = await loadedAt(", pg_catalog.pg_reload_conf()");
  while ((await loadedAt()) === before) await sleep(10);
}
