import { copyFile, mkdir } from "node:fs/promises";
import { userInfo } from "node:os";
import { execa } from "execa";
import { madeOnce } from "./made-once.ts";
import { isRoot } from "./programs.ts";

const SUITES = {
  13: { name: "bullseye", extra: [] },
  15: { name: "bookworm", extra: [] },
  17: { name: "trixie", extra: [] },
  18: {
    name: "forky",
    extra: [
      "postgresql-18-timescaledb",
      "pgbackrest",
      "barman",
      "barman-cli-cloud",
      "python3-snappy",
      "python3-cramjam",
      "python3-lz4",
      "python3-zstandard",
    ],
  },
};
const TOOLS = [
  "libfaketime",
  "bash",
  "dash",
  "coreutils",
  "libc-bin",
  "grep",
  "sed",
  "gzip",
  "tar",
  "zstd",
  "lz4",
  "xz-utils",
];
const CACHE = `/var/tmp/pgrehearse-suites-${userInfo().uid}`;

/** A Debian suite's PostgreSQL, unpacked into a folder once and kept for later test runs. */
export async function suiteFor(major) {
  const { name, extra } = SUITES[major];
  const packages = [`postgresql-${major}`, ...extra, ...TOOLS];
  // A changed list of packages gets a folder of its own.
  const root = `${CACHE}/${name}-${packages.length}`;
  await madeOnce(root, (draft) => unpack(name, packages, draft));
  return { major, name, root };
}

async function unpack(name, packages, draft) {
  // Naming the mirror leaves out the security archive, which drops the packages of a retired suite.
  const mirror = await execa("apt-get", ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
  await execa("mmdebstrap", [
    "--variant=extract",
    // The other modes need root or uidmap, and unpacking runs nothing inside.
    ...(isRoot ? [] : ["--mode=chrootless"]),
    '--aptopt=Acquire::Check-Valid-Until "false"',
    `--include=${packages.join(",")}`,
    name,
    draft,
    ...mirror.stdout.split("\n").filter(Boolean).slice(0, 1),
  ]);
  for (const file of ["passwd", "group", "hosts"]) await copyFile(`/etc/${file}`, `${draft}/etc/${file}`);
  for (const folder of ["dev", "proc", "tmp"]) await mkdir(`${draft}/${folder}`, { recursive: true });
}
