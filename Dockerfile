# The default target runs `perdure worker`, `serve` and `migrate`. The target `vmhost` adds QEMU.
FROM debian:bookworm-slim AS pgbouncer
RUN apt-get update \
 && apt-get install -y --no-install-recommends pgbouncer postgresql-client \
 && rm -rf /var/lib/apt/lists/*

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/perdure \
 && /opt/perdure/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source[anthropic,bedrock,gemini,mcp,notify,oidc,otlp]"

FROM python:3.11-slim-bookworm AS base
COPY --from=build /opt/perdure /opt/perdure
# For sandboxes: skopeo looks up an image's digest, and git says which files a repository ignores.
RUN apt-get update \
 && apt-get install -y --no-install-recommends git skopeo \
 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home perdure && install -d -o perdure -g perdure /data /app
ENV PATH=/opt/perdure/bin:$PATH PERDURE_HOME=/data PERDURE_CACHE=/data/cache PYTHONUNBUFFERED=1
WORKDIR /app
ENTRYPOINT ["perdure"]

FROM base AS vmhost
RUN apt-get update \
 && apt-get install -y --no-install-recommends qemu-system-x86 mmdebstrap fakeroot e2fsprogs cpio lz4 umoci \
 && rm -rf /var/lib/apt/lists/*
USER perdure
CMD ["vmhost"]

FROM base AS perdure
USER perdure
CMD ["--help"]
