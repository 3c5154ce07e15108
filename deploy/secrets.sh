#!/bin/sh
# Writes new secrets for docker-compose.yml to .env, and makes its certificates, in the current folder.
set -eu

if [ -e .env ]; then
    echo ".env exists, and was left as it is: new secrets would lock you out of your data." >&2
    exit 1
fi

secrets="PERDURE_MASTER_KEY=$(openssl rand -base64 32)"
for name in ADMIN_PASSWORD OWNER_PASSWORD WORKER_PASSWORD TEMPORAL_PASSWORD S3_SECRET_KEY METRICS_TOKEN; do
    secrets="$secrets
$name=$(openssl rand -hex 24)"
done
sh "$(dirname "$0")/certificates.sh"
umask 077
echo "$secrets" >.env
echo "Wrote .env. Keep a copy of PERDURE_MASTER_KEY elsewhere: snapshots can't be read without it."
