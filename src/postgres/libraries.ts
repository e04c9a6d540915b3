import { script } from "../sandbox/capture.ts";
import type { Jail } from "../sandbox/sandbox.ts";

/** Known to be preloaded only for their workers. Leaving them out keeps parallel queries. */
const ONLY_WORKERS = /^(pg_cron|pg_net|pg_partman_bgw|pg_prewarm|pg_squeeze|repmgr|pg_failover_slots|bg_mon|powa)$/;
/** For a library that the sandbox lacks, and so cannot be asked. */
const KNOWN_WITHOUT_WORKERS = /^(pg_stat_statements|auto_explain|pgaudit|passwordcheck|pg_hint_plan|pg_stat_kcache)$/;

/** What a library does, by the server's symbols that it uses. */
const SYMBOLS = {
  workers: ["RegisterBackgroundWorker", "RegisterDynamicBackgroundWorker"],
  wal: ["RegisterCustomRmgr"],
  preloading: ["process_shared_preload_libraries_in_progress", "shmem_request_hook", "shmem_startup_hook"],
};

/** One of shared_preload_libraries. */
export interface Library {
  name: string;
  /** A library that may register workers is loaded with no slot for one to start in, unless it is good for nothing else. */
  fate: "worker-free" | "without-workers" | "skipped" | "absent";
  /** It has WAL records of its own, which cannot be replayed without it. */
  writesWal?: boolean;
  /** No configuration that was seen names it. */
  isInferred?: boolean;
}

/** dynamic_library_path, unless it is set. */
const OWN_FOLDER = "$libdir";

/** Prints each library that the sandbox has along a path, with the symbols that it uses. No name stands for all. */
const EXAMINE = `
symbols=$1 path=$2:; shift 2
home=$(dirname "$(readlink -f "$(command -v postgres)")")/..
for libdir in lib lib/postgresql lib64/pgsql; do [ ! -f "$home/$libdir/plpgsql.so" ] || break; done
while [ -n "$path" ]; do
  folder=\${path%%:*} path=\${path#*:}
  case $folder in '$libdir'*) folder=$home/$libdir\${folder#?libdir} ;; esac
  cd "$folder" 2>/dev/null || continue
  (
    [ $# -gt 0 ] || set -- *.so
    for name; do
      name=\${name%.so} used=
      [ -f "$name.so" ] && [ -r "$name.so" ] || continue
      [ -z "$symbols" ] || words=$(tr -cs A-Za-z_ ' ' <"./$name.so")
      for symbol in $symbols; do
        case $words in *"$symbol"*) used="$used $symbol" ;; esac
      done
      echo "$name/$used"
    done
  )
done`;

async function examine(
  jail: Jail,
  path: string,
  symbols: readonly string[],
  names: readonly string[],
): Promise<Map<string, string>> {
  const lines = (await script(jail, EXAMINE, symbols.join(" "), path, ...names)).split("\n").filter(Boolean);
  // The server loads the first that it finds.
  const found = new Map<string, string>();
  for (const [name = "", used = ""] of lines.map((line) => line.split("/")))
    if (!found.has(name)) found.set(name, used);
  return found;
}

export function libraryName(written: string): string {
  return written.trim().replace(/^"|"$/g, "").replace(/^.*\//, "").replace(/\.so$/, "");
}

/** From the value of shared_preload_libraries. */
export function libraryNames(setting = ""): string[] {
  return setting.split(",").map(libraryName).filter(Boolean);
}

/** In the order given, which Citus for one insists on. With `areNeeded`, none is skipped. */
export async function sortLibraries(
  jail: Jail,
  path: string,
  names: readonly string[],
  areNeeded = false,
): Promise<Library[]> {
  const found = names.length > 0 ? await examine(jail, path, [...SYMBOLS.workers, ...SYMBOLS.wal], names) : new Map();
  return [...new Set(names)].map((name) => {
    const symbols = found.get(name);
    if (symbols === undefined) return { name, fate: "absent" };
    if (ONLY_WORKERS.test(name) && !areNeeded) return { name, fate: "skipped" };
    const uses = (kind: keyof typeof SYMBOLS): boolean => SYMBOLS[kind].some((symbol) => symbols.includes(symbol));
    return { name, fate: uses("workers") ? "without-workers" : "worker-free", writesWal: uses("wal") };
  });
}

/** Those of these extensions' own libraries that act otherwise when preloaded, and so presumably were. */
export async function librariesOfExtensions(
  jail: Jail,
  extensions: readonly string[],
  path = OWN_FOLDER,
): Promise<string[]> {
  const names = extensions.filter((name) => name !== "plpgsql" && name !== "pg_prewarm");
  const found = names.length > 0 ? await examine(jail, path, SYMBOLS.preloading, names) : new Map();
  // Citus must come first, and the extensions of pg_stat_statements after it.
  const rank = (name: string): number => ["pg_stat_statements", "citus"].indexOf(name);
  return names.filter((name) => found.get(name)).sort((a, b) => rank(b) - rank(a));
}

/** All that the sandbox has of the libraries with WAL records of their own. */
export async function librariesThatWriteWal(jail: Jail, path: string): Promise<string[]> {
  return [...(await examine(jail, path, SYMBOLS.wal, []))].filter(([, used]) => used).map(([name]) => name);
}

export async function absentLibraries(jail: Jail, path: string, names: readonly string[]): Promise<string[]> {
  const found = names.length > 0 ? await examine(jail, path, [], names) : new Map();
  return names.filter((name) => !found.has(name));
}

export function namesOf(libraries: readonly Library[], ...fates: Library["fate"][]): string[] {
  return libraries.filter(({ fate }) => fates.includes(fate)).map(({ name }) => name);
}

export function mayStartWorkers({ name, fate }: Library): boolean {
  return fate !== "worker-free" && !KNOWN_WITHOUT_WORKERS.test(name);
}

/** The names of those that no configuration which was read mentions. */
export function inferredLibraries(libraries: readonly Library[]): string[] {
  return libraries.filter(({ isInferred }) => isInferred).map(({ name }) => name);
}
