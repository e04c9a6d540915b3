#!/bin/sh
# Usage: setup.sh demo|test
# Installs what is missing, says so, and builds. Outside Debian and Ubuntu it only names what is missing.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
missing=

# need PACKAGE PROGRAM_OR_PATH
need() {
  if command -v "$2" >/dev/null || ls -d $2 >/dev/null 2>&1; then return; fi
  missing="$missing $1"
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_missing() {
  [ -n "$missing" ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install these with your package manager, then run this again:$missing" >&2
    exit 4
  fi
  echo "Installing:$missing" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
  missing=
}

command -v initdb >/dev/null || need postgresql '/usr/lib/postgresql/*/bin/initdb'
need bubblewrap bwrap
install_missing

if [ "$1" = test ]; then
  major=$(ls /usr/lib/postgresql | sort -n | tail -1)
  need "postgresql-$major-cron" "/usr/lib/postgresql/$major/lib/pg_cron.so"
  need docker.io dockerd
  # From Debian 13 on, the client is a package of its own.
  if apt-cache show docker-cli >/dev/null 2>&1; then need docker-cli docker; fi
  need mmdebstrap mmdebstrap
  need debian-archive-keyring /usr/share/keyrings/debian-archive-keyring.gpg
  need zstd zstd
  need lz4 lz4
  need xz-utils xz
  need bzip2 bzip2
  need pgbackrest pgbackrest
  need eatmydata eatmydata
  need barman barman
  need barman-cli-cloud barman-cloud-backup
  need python3-snappy /usr/lib/python3/dist-packages/snappy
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
  install_missing
fi

if [ ! -f node_modules/.package-lock.json ] || [ package-lock.json -nt node_modules/.package-lock.json ]; then
  echo "Installing npm packages" >&2
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
fi
npm run --silent build
