import { mkdir, realpath, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { secretsAmong } from "../checks/kept-output.ts";
import { FILES, placeFiles } from "../checks/user-program.ts";
import { contains } from "../core/paths.ts";
import { SYSTEM_FOLDERS } from "../sandbox/binaries.ts";
import type { DrillSpec } from "../spec/drill.ts";
import { argvOf, asTexts } from "../spec/program.ts";
import { DATABASE_PORT, hostnamesOf, type ServiceSpec } from "../spec/services.ts";
import type { ServicePlan, ShownPath } from "./network/network.ts";

const CERTIFICATE = "/pgrehearse/certificate.pem";

/** What a service's sandbox is made from. */
export async function planService(
  spec: ServiceSpec,
  drill: DrillSpec,
  { proxyPort, certificateFile, emptyFolder }: { proxyPort: number; certificateFile: string; emptyFolder: string },
): Promise<ServicePlan> {
  const { image, run, ready, files } = spec;
  const proxy = `http://127.0.0.1:${proxyPort}`;
  const direct = ["localhost", "127.0.0.1", "::1", ...hostnamesOf(drill.services)].join(",");
  const proxies = Object.entries({ HTTP_PROXY: proxy, HTTPS_PROXY: proxy, ALL_PROXY: proxy, NO_PROXY: direct });
  const env = {
    ...Object.fromEntries(proxies.flatMap(([name, value]) => [name, name.toLowerCase()].map((each) => [each, value]))),
    NODE_USE_ENV_PROXY: "1",
    SSL_CERT_FILE: CERTIFICATE,
    NODE_EXTRA_CA_CERTS: CERTIFICATE,
    ...databaseVariables(spec, drill),
    ...asTexts(spec.env),
  };
  const own = files.length > 0 ? await placeWorkingFolder(files, emptyFolder) : [];
  return {
    image,
    run,
    readyCommand: ready && "command" in ready ? argvOf(ready.command) : undefined,
    env,
    cwd: files.length > 0 ? FILES : undefined,
    shown: [...(await placeMounts(spec)), ...own, { from: certificateFile, to: CERTIFICATE }],
  };
}

/** A role has one password, so a service that gives none is told what another gave. */
export function passwordOf({ role, password }: ServiceSpec, { services }: DrillSpec): string | undefined {
  return password ?? services.find((each) => each.role === role && each.password)?.password;
}

function databaseVariables(spec: ServiceSpec, drill: DrillSpec): Record<string, string> {
  const { role, database = drill.database } = spec;
  if (!role) return {};
  const password = passwordOf(spec, drill);
  const login = [role, password ?? []].flat().map(encodeURIComponent).join(":");
  return {
    DATABASE_URL: `postgresql://${login}@127.0.0.1:${DATABASE_PORT}/${encodeURIComponent(database)}`,
    PGHOST: "127.0.0.1",
    PGPORT: String(DATABASE_PORT),
    PGUSER: role,
    PGDATABASE: database,
    PGSSLROOTCERT: CERTIFICATE,
    ...(password && { PGPASSWORD: password }),
  };
}

/** Programs write beside their files. The mount points are made here, since a container engine would make them as root. */
async function placeWorkingFolder(files: readonly string[], emptyFolder: string): Promise<ShownPath[]> {
  const shown = [{ from: emptyFolder, to: FILES }];
  for (const { from, to } of placeFiles(files)) {
    const mountPoint = join(emptyFolder, basename(to));
    await ((await stat(from)).isDirectory() ? mkdir(mountPoint) : writeFile(mountPoint, ""));
    shown.push({ from: await realpath(from), to });
  }
  return shown;
}

/** A path with a link in it is shown both as written and where it leads, unless the link itself is in view. */
async function placeMounts({ mounts, image }: ServiceSpec): Promise<ShownPath[]> {
  const places = new Map<string, string>();
  for (const written of mounts) {
    const real = await realpath(written);
    places.set(real, real);
    if (image || !SYSTEM_FOLDERS.some((folder) => contains(folder, written))) places.set(written, real);
  }
  const isInAnother = (to: string): boolean => [...places.keys()].some((each) => each !== to && contains(each, to));
  return [...places].filter(([to]) => !isInAnother(to)).map(([to, from]) => ({ from, to }));
}

/** What the drill file gives the application that it must not be seen to repeat. */
export function secretsOf({ services, checks }: DrillSpec): string[] {
  const given = services.flatMap(({ password, env }) => [password ?? [], secretsAmong(env)].flat());
  const sent = checks.flatMap((check) => {
    if (check.type !== "http") return [];
    const { headers, form, body } = check;
    const words = Object.values(asTexts(headers)).map((value) => value.replace(/^(Bearer|Basic|Token) /i, ""));
    const fields = typeof body === "string" ? [...new URLSearchParams(body), ...jsonFieldsIn(body)] : [];
    return secretsAmong({ headers, words, form, body, fields: fields.map(([name, value]) => ({ [name]: value })) });
  });
  return [...given, ...sent];
}

function jsonFieldsIn(text: string): [string, string][] {
  return [...text.matchAll(/"([^"]*)"\s*:\s*"((?:[^"\\]|\\.)*)"/g)].map(([, name = "", value = ""]) => [name, value]);
}
