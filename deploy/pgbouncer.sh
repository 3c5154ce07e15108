#!/bin/sh
# Starts PgBouncer with the workers' password. It refuses to run as root.
set -eu

umask 077
printf '"perdure_worker" "%s"\n' "$WORKER_PASSWORD" >/tmp/users.txt
[ "$(id -u)" -eq 0 ] || exec pgbouncer /deploy/pgbouncer.ini
chown nobody /tmp/users.txt
exec pgbouncer --user=nobody /deploy/pgbouncer.ini
