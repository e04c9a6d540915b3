#!/bin/sh
# Usage: test-versions.sh [MAJOR...]
# Repeats the end-to-end recovery tests on each PostgreSQL version, in images made from Debian's suites.
set -eu
[ $# -gt 0 ] || set -- 13 15 17 18
for major; do
  echo "PostgreSQL $major"
  TEST_MAJOR=$major npx vitest run $(grep -rl 'onAnyVersion()' test --include='*.test.ts')
done
