# Any other tool, through your own commands. See docs/command-source.md.
# Here: a folder for each backup, holding base.tar.gz and the backup.json that the backup job wrote, beside gzipped WAL.
#   BACKUP_ROOT=/srv/backup/club pgrehearse run drills/command.yaml
name: club-command
source:
  type: command
  listBackups: find "$BACKUP_ROOT/backups" -maxdepth 2 -name backup.json -exec cat {} +
  fetchBackup: |
    tar -xzf "$BACKUP_ROOT/backups/$PGREHEARSE_BACKUP/base.tar.gz" -C "$PGREHEARSE_DATA_DIR"
    cp "$BACKUP_ROOT/backups/$PGREHEARSE_BACKUP/backup_manifest" "$PGREHEARSE_DATA_DIR"
  listWal: ls "$BACKUP_ROOT/wal"
  fetchWal: |
    cd "$BACKUP_ROOT/wal"
    test -e "$PGREHEARSE_WAL_NAME.gz" || exit 3
    cp "$PGREHEARSE_WAL_NAME.gz" "$PGREHEARSE_WAL_PATH"
  absentExitCode: 3
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
