# What barman-cloud-backup and CloudNativePG write to S3. See docs/barman.md and docs/s3.md.
#   AWS_PROFILE=backup-reader DESTINATION_PATH=s3://backups/postgres pgrehearse run drills/barman-cloud.yaml
name: club-barman-cloud
source:
  type: barman
  path: ${DESTINATION_PATH}/club # CloudNativePG's destinationPath, then its serverName
target: latest
database: club
objectives: { rto: 15m }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
