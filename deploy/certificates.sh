#!/bin/sh
# Makes a private authority in ./certificates, unless there is one, and new certificates for docker-compose.yml.
# They last 825 days. To renew them, run this again and restart the stack.
# EXTRA_NAMES adds names to each, as in "DNS:db.example.com,IP:10.0.0.5".
set -eu

# Only this folder is private. Each container is given one of those inside, and runs as a user of its own.
mkdir -p -m 700 certificates
cd certificates
umask 022
new_key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"

# shellcheck disable=SC2086  # one word for each option
[ -e ca.pem ] || openssl req -x509 $new_key -keyout ca.key -out ca.pem -days 7300 -subj "/CN=Perdure" \
    -addext "keyUsage=critical,keyCertSign" 2>/dev/null

for name in postgres pgbouncer temporal client; do
    mkdir -p "$name"
    cp ca.pem "$name/"
    printf '%s\n' "subjectAltName=DNS:$name,DNS:localhost,IP:127.0.0.1${EXTRA_NAMES:+,$EXTRA_NAMES}" \
        "extendedKeyUsage=serverAuth,clientAuth" "authorityKeyIdentifier=keyid" >extensions
    # shellcheck disable=SC2086
    openssl req $new_key -keyout "$name/key.pem" -subj "/CN=$name" 2>/dev/null |
        openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -days 825 -extfile extensions -out "$name/cert.pem"
    chmod 644 "$name/key.pem"
done
rm extensions
