# Backups made by pg_basebackup, beside a WAL archive. See docs/sources.md.
#   BACKUP_ROOT=/srv/backup/club pgrehearse run drills/basebackup.yaml
name: club-basebackup
source:
  type: basebackup
  backups: ${BACKUP_ROOT}/backups # one backup or a folder of them; a path or s3://bucket/prefix
  wal: ${BACKUP_ROOT}/wal # where archive_command or pg_receivewal writes
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
