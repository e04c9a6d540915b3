# The drill that `pgrehearse demo` runs. It copies this file next to the backup that it makes.
name: club
source:
  type: basebackup
  backups: ./backups
  wal: ./wal
target: latest
database: club
objectives: { rto: 30m, rpo: 1d }
slo: { target: 99.5%, window: 30d }
history: { dir: ./history }
outbound:
  queues:
    - { name: mail, table: outbox, pending: sent_at is null, since: created_at, rate: 10/s }
checks:
  - name: one seat each
    type: unique
    table: booking
    columns: [lesson_id, student_id]
    where: status = 'confirmed'
  - name: no overbooking
    type: capacity
    table: booking
    by: lesson_id
    within: lesson.id
    limit: capacity
    where: status = 'confirmed'
  - { name: paid for something, type: reference, table: payment, column: booking_id, to: booking.id }
  - { name: media exists, type: media, table: material, column: object_key, store: ./media }
  - { name: enough lessons, type: sql, query: select count(*) from lesson, expect: { min: 100 } }
  - { name: home page, type: http, url: "http://localhost:8080/", capture: { token: 'name="token" value="(.+?)"' } }
  - name: a student enrols
    type: http
    url: http://localhost:8080/enrol
    form: { token: "{{token}}", student: 2999, lesson: 200 }
    expect: { contains: You are enrolled }
services:
  - {
      name: web,
      run: node web.mjs,
      files: [./web.mjs],
      role: club,
      password: only-a-demo,
      ready: "http://localhost:8080/",
    }
  - { name: mailer, run: node mailer.mjs, files: [./mailer.mjs], role: club, password: only-a-demo }
