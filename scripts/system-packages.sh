#!/bin/sh
# Installs the system packages that are missing: QEMU, and the tools that build the guest image.
# With the argument `for-tests`, also a browser, a registry for images, PgBouncer and promtool.
# With `for-production`, also PgBouncer and nginx.
# With `for-tests` or `for-model`, also Spin and the C compiler that builds its verifier.
# Temporal and PostgreSQL are not among them, because Perdure installs those itself, without root.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

missing=""
need() { command -v "$1" >/dev/null || missing="$missing $2"; }

need qemu-system-x86_64 qemu-system-x86
need mmdebstrap mmdebstrap
need fakeroot fakeroot
need mke2fs e2fsprogs
need cpio cpio
need lz4 lz4
need skopeo skopeo
need umoci umoci
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing="$missing debian-archive-keyring"
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -c "import ensurepip" 2>/dev/null || missing="$missing python3-venv"

if [ "${1:-}" = "for-tests" ]; then
    need chromium chromium
    need openssl openssl
    need docker-registry docker-registry
    need git git
    need pgbouncer pgbouncer
    need promtool prometheus
    [ -d /usr/share/fonts/truetype/liberation ] || missing="$missing fonts-liberation"
fi

if [ "${1:-}" = "for-production" ]; then
    need openssl openssl
    need pgbouncer pgbouncer
    need nginx nginx-light
    need nc netcat-openbsd
    need wget wget
fi

if [ "${1:-}" = "for-tests" ] || [ "${1:-}" = "for-model" ]; then
    need spin spin
    need gcc gcc
    [ -e /usr/include/stdio.h ] || missing="$missing libc6-dev"
fi

[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Perdure needs what Debian calls:$missing. Install the same with your package manager." >&2
    echo "Pipelines with no Sandbox work without them." >&2
    exit 0
fi

as_root=""
[ "$(id -u)" -eq 0 ] || as_root="sudo"
echo "Installing:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086  # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
