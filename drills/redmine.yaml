# Debian's Redmine as deployed, on its own host. Put in your hosts, a user, and an issue that has an attachment.
# It needs the packages ruby-rackup and ruby-webrick, and a runner that may read /etc/redmine.
name: redmine
source: { type: basebackup, backups: ./backups, wal: ./wal }
database: redmine_default
services:
  - name: redmine
    run: cd /usr/share/redmine && rackup --require webrick --server webrick --env production --port 3000
    env: { RAILS_ENV: production, REDMINE_INSTANCE: default }
    mounts: [/etc/redmine, /etc/default/redmine, /var/lib/redmine, /var/cache/redmine, /var/log/redmine]
    hosts: [db.internal, smtp.example.com] # as in database.yml and configuration.yml
    role: redmine_default
    password: ${REDMINE_DB_PASSWORD}
    ready: http://localhost:3000/login
    timeout: 3m
checks:
  - { name: one login each, type: unique, table: users, columns: lower(login), where: login <> '' }
  - name: login form
    type: http
    url: http://localhost:3000/login
    capture: { token: 'name="authenticity_token" value="(.+?)"' }
  - name: log in
    type: http
    url: http://localhost:3000/login
    form: { authenticity_token: "{{token}}", username: drill, password: "${REDMINE_USER_PASSWORD}" }
    expect: { contains: Logged in as }
  - name: open an issue
    type: http
    url: http://localhost:3000/issues/1
    capture: { token: 'name="csrf-token" content="(.+?)"', file: 'href="(/attachments/download/.+?)"' }
  - { name: download, type: http, url: "http://localhost:3000{{file}}", expect: { contains: Step one }, at: latest }
  - name: comment, which Redmine's worker mails to the watchers
    type: http
    url: http://localhost:3000/issues/1
    form: { _method: patch, authenticity_token: "{{token}}", "issue[notes]": Drill }
    expect: { contains: Successful update }
