# A Barman server's folder, read directly. See docs/barman.md.
#   BARMAN_HOME=/var/lib/barman pgrehearse run drills/barman.yaml
name: club-barman
source:
  type: barman
  path: ${BARMAN_HOME}/club # holds base/ and wals/
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
