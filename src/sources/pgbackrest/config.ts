import { readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf, DrillError, messageOf } from "../../core/errors.ts";
import { hideValue } from "../../core/secrets.ts";
import { type Ini, parseIni } from "../../formats/ini.ts";
import { parseBucketUrl } from "../../storage/location.ts";

export interface PgbackrestSpec {
  config: string;
  includePath?: string;
  stanza: string;
  repo?: number;
}

type PgbackrestOptions = Map<string, string>;

/** All that is taken from the user's configuration. An option that is not listed here cannot reach the program. */
const REPOSITORY_OPTION = /^repo(\d+)-(path|type|cipher-.+|host|host-.+|(?:s3|azure|gcs|sftp|storage)-.+)$/;
const TRANSPORT_OPTION =
  /^(?:cmd-ssh|io-timeout|protocol-timeout|compress-level-network|sck-.+|tcp-.+|tls-cipher-.+|pg-version-force|process-max)$/;
const SECRET_OPTION = /-(?:pass|passphrase|key|key-secret|token|azure-account)$/;

export interface PgbackrestRepository {
  /** Its number in the configuration. */
  number: number;
  /** For people: a path or a URL. */
  location: string;
  /** Its folder, if it is on this machine. */
  localPath: string | null;
  isEncrypted: boolean;
  /** The options that reach it, by pgBackRest's names. */
  options: PgbackrestOptions;
}

/** Reads the configuration as pgBackRest would for a restore of this stanza: the environment, then the files. */
export async function readRepositories(spec: PgbackrestSpec, env: NodeJS.ProcessEnv): Promise<PgbackrestRepository[]> {
  const files = await readFiles(spec, env);
  const sections = ["global", spec.stanza].flatMap((name) => [`${name}:archive-get`, name, `${name}:restore`]);
  const written: [string, string][] = sections.flatMap((section) =>
    files.flatMap((ini) =>
      [...(ini.get(section) ?? [])].map(([key, values]): [string, string] => [key, values.join(":")]),
    ),
  );
  for (const [name, value = ""] of Object.entries(env)) {
    if (name.startsWith("PGBACKREST_")) written.push([name.slice(11).toLowerCase().replaceAll("_", "-"), value]);
  }
  const options: PgbackrestOptions = new Map(written.map(([key, value]) => [currentName(key), value]));
  for (const [key, value] of options) if (SECRET_OPTION.test(key)) hideValue(value);

  const numbers = new Set([...options.keys()].map(repositoryOf).filter((number) => number !== null));
  return [...(numbers.size > 0 ? numbers : [1])].sort((a, b) => a - b).map((number) => repositoryFor(number, options));
}

/** Those on this machine or in a bucket that we could write to. */
export async function repositoryLocations(spec: PgbackrestSpec): Promise<string[]> {
  // Without its configuration the source cannot be opened either, and that failure belongs in the run's report.
  const repositories = await readRepositories(spec, process.env).catch((error) =>
    error instanceof DrillError ? [] : Promise.reject(error),
  );
  return repositories.flatMap(({ localPath, location }) => localPath ?? parseBucketUrl(location)?.url ?? []);
}

function repositoryOf(option: string): number | null {
  const number = /^repo(\d+)-/.exec(option)?.[1];
  return number === undefined ? null : Number(number);
}

/** pgBackRest still accepts the names from before repositories were numbered. */
function currentName(option: string): string {
  return option
    .replace(/^backup-host$/, "repo1-host")
    .replace(/^backup-(?:ssh-)?(cmd|config|user|port)$/, "repo1-host-$1")
    .replace(/^repo-/, "repo1-");
}

function repositoryFor(number: number, all: PgbackrestOptions): PgbackrestRepository {
  const isWanted = (key: string): boolean =>
    TRANSPORT_OPTION.test(key) || (REPOSITORY_OPTION.test(key) && repositoryOf(key) === number);
  const options = new Map([...all].filter(([key]) => isWanted(key)));
  const own = (name: string): string | undefined => options.get(`repo${number}-${name}`);
  const [type, host, path] = [own("type") ?? "posix", own("host"), own("path") ?? "/var/lib/pgbackrest"];
  const isFolder = type === "posix" || type === "cifs";
  const store = own(`${type}-bucket`) ?? own("azure-container") ?? own("sftp-host");
  // Without any option of its own, pgBackRest would not know of a repository that has the default path.
  if (!host) options.set(`repo${number}-path`, path);
  return {
    number,
    location: host ? `${host}:repo${number}` : isFolder ? path : `${type}://${store}${path}`,
    localPath: isFolder && !host ? path : null,
    isEncrypted: (own("cipher-type") ?? "none") !== "none",
    options,
  };
}

async function readFiles({ config, includePath }: PgbackrestSpec, env: NodeJS.ProcessEnv): Promise<Ini[]> {
  const named = includePath ?? env.PGBACKREST_CONFIG_INCLUDE_PATH;
  const folder = named ?? join(dirname(config), "conf.d");
  try {
    const names = await readdir(folder).catch((error) =>
      !named && codeOf(error) === "ENOENT" ? [] : Promise.reject(error),
    );
    const included = names.filter((name) => name.endsWith(".conf")).sort();
    const paths = [...included.map((name) => join(folder, name)), config];
    return await Promise.all(paths.map(async (path) => parseIni(await readFile(path, "utf8"))));
  } catch (cause) {
    const hint = "Check source.config, and that this user may read it; it is often readable only by postgres.";
    const message = `pgBackRest's configuration could not be read: ${messageOf(cause)}`;
    throw new DrillError("source-unavailable", message, hint, { cause });
  }
}
