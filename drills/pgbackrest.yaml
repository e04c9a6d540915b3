# A pgBackRest repository. See docs/pgbackrest.md.
#   BACKUP_CONFIG=/etc/pgbackrest/pgbackrest.conf pgrehearse run drills/pgbackrest.yaml
name: club-pgbackrest
source:
  type: pgbackrest
  config: ${BACKUP_CONFIG}
  stanza: club
  # repo: 2    # without it, each run proves one of the repositories, picked at random
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
