#!/bin/sh
# Usage: setup.sh demo|test
# Installs what is missing, says so, and builds. Outside Debian and Ubuntu it only names what is missing.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
missing=
overrides=

# need PACKAGE PROGRAM_OR_PATH
need() {
  if command -v "$2" >/dev/null || ls -d $2 >/dev/null 2>&1; then return; fi
  missing="$missing $1"
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

refuse() {
  echo "$*" >&2
  exit 4
}

# override FILE TEXT: writes a system setting for as long as this script runs, unless the machine has its own.
override() {
  [ ! -e "$1" ] || return 0
  overrides="$overrides $1"
  printf '%b\n' "$2" | as_root install -D -m 755 /dev/stdin "$1"
}

list_daemons() {
  ls /lib/systemd/system 2>/dev/null | grep -E '^(postgresql|prometheus|ceph|radosgw|docker|containerd|cron|barman|pgbouncer)[^@]*$' || true
}

# The demo and the tests start their own servers, so Debian is kept from starting or enabling any, or making a cluster.
install_missing() {
  [ -n "$missing" ] || return 0
  command -v apt-get >/dev/null || refuse "Install these (Debian's names) with your package manager, then run this again:$missing"
  [ "$(id -u)" = 0 ] || command -v sudo >/dev/null || refuse "As root, run this first: apt-get install$missing"
  echo "Installing:$missing" >&2
  override /usr/sbin/policy-rc.d '#!/bin/sh\nexit 101'
  override /etc/postgresql-common/createcluster.d/pgrehearse.conf 'create_main_cluster = false'
  before=$(list_daemons)
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
  added=$(list_daemons | grep -vxF "$before" || true)
  if [ -n "$added" ] && command -v systemctl >/dev/null; then
    echo "Leaving these stopped and disabled:" $added >&2
    as_root systemctl --quiet disable $added || echo "Some could not be disabled; check them with systemctl." >&2
  fi
  missing=
}

trap '[ -z "$overrides" ] || as_root rm -f $overrides' EXIT
trap 'exit 130' HUP INT TERM

node -e 'const [major, minor] = process.versions.node.split("."); process.exit(major * 100 + +minor < 2019 ? 1 : 0)' ||
  refuse "pgrehearse needs Node.js 20.19 or later, and this is $(node --version)."

command -v initdb >/dev/null || ls /usr/pgsql-*/bin/initdb >/dev/null 2>&1 || need postgresql '/usr/lib/postgresql/*/bin/initdb'
if [ "$(uname)" = Linux ]; then need bubblewrap bwrap; else need docker.io docker; fi

if [ "$1" = test ]; then
  need docker.io dockerd
  need mmdebstrap mmdebstrap
  need debian-archive-keyring /usr/share/keyrings/debian-archive-keyring.gpg
  need zstd zstd
  need lz4 lz4
  need xz-utils xz
  need bzip2 bzip2
  need pgbackrest pgbackrest
  need eatmydata eatmydata
  need faketime faketime
  need pgbouncer pgbouncer
  need barman barman
  need barman-cli-cloud barman-cloud-backup
  need python3-snappy /usr/lib/python3/dist-packages/snappy
  need python3-azure-storage /usr/lib/python3/dist-packages/azure/storage/blob
  need radosgw radosgw
  need ceph-mon ceph-mon
  need ceph-osd ceph-osd
  need chromium chromium
  command -v promtool >/dev/null || need prometheus promtool
  need systemd systemd-analyze
  need tmux tmux
  need cron crontab
  need prometheus-pushgateway prometheus-pushgateway
  need libxml2-utils xmllint
  need openssl openssl
  need git git
  need jq jq
  need rsync rsync
  need util-linux-extra fincore
  need gcc cc
  need libc6-dev /usr/include/stdio.h
  install_missing

  # These two depend on what the others turned out to be. From Debian 13 on, Docker's client is a package of its own.
  need docker-cli docker
  major=$(ls /usr/lib/postgresql | sort -n | tail -1)
  need "postgresql-$major-cron" "/usr/lib/postgresql/$major/lib/pg_cron.so"
fi
install_missing

if [ ! -f node_modules/.package-lock.json ] || [ package-lock.json -nt node_modules/.package-lock.json ]; then
  echo "Installing npm packages" >&2
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
fi
npm run --silent build
