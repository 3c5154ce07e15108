#!/bin/sh
# Stands in for the entrypoint of PostgreSQL's image: it makes the cluster, runs its first scripts, and serves.
set -eu
shift

if [ "$(id -u)" -eq 0 ]; then
    chown postgres "$PGDATA" "$PGHOST"
    exec setpriv --reuid=postgres --regid=postgres --clear-groups "$0" postgres "$@"
fi

set -- "$@" -c "unix_socket_directories=$PGHOST" -c dynamic_shared_memory_type=mmap
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    initdb --username postgres --encoding UTF8 --locale C
    pg_ctl --wait --options "$* -c listen_addresses=" start
    for script in "$FIRST_SCRIPTS"/*.sql; do
        psql --no-psqlrc --set ON_ERROR_STOP=1 --username postgres --file "$script"
    done
    pg_ctl --wait stop
fi
rm -f "$PGDATA/postmaster.pid" "$PGHOST"/.s.PGSQL.*
exec postgres "$@" -c "listen_addresses=$ADDRESS"
