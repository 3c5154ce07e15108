#!/bin/sh
# Starts PostgreSQL in its image, with TLS only. It refuses a key that other users can read.
set -eu

install -m 600 /certificates/key.pem /tmp/key.pem
[ "$(id -u)" -ne 0 ] || chown postgres /tmp/key.pem

# Temporal's services alone can hold the default of 100 connections.
exec docker-entrypoint.sh postgres -c max_connections=300 -c hba_file=/deploy/pg_hba.conf \
    -c ssl=on -c ssl_cert_file=/certificates/cert.pem -c ssl_key_file=/tmp/key.pem
