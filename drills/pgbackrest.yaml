# A pgBackRest repository. See docs/pgbackrest.md.
#   BACKUP_CONFIG=/etc/pgbackrest/pgbackrest.conf pgrehearse run drills/pgbackrest.yaml
name: club-pgbackrest
source:
  type: pgbackrest
  config: ${BACKUP_CONFIG}
  stanza: club
  # repo: 2    # without it, the runs take the repositories in turn
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
