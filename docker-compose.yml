# Perdure on one Docker host. See docs/deploy.md.
#
#   sh deploy/secrets.sh
#   docker compose up --build --detach
#
# No secret has a default, and every port is published on loopback only.
name: perdure

x-database-url: &database-url
  postgresql://perdure_worker:${WORKER_PASSWORD:?run deploy/secrets.sh}@pgbouncer:6432/perdure?sslmode=verify-full&sslrootcert=/certificates/ca.pem

x-temporal: &temporal
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: /certificates/ca.pem
  TEMPORAL_TLS_CLIENT_CERT_PATH: /certificates/cert.pem
  TEMPORAL_TLS_CLIENT_KEY_PATH: /certificates/key.pem

x-settings: &settings
  <<: *temporal
  PERDURE_DATABASE_URL: *database-url
  PERDURE_DATABASE_DIRECT_URL: postgresql://perdure_worker:${WORKER_PASSWORD:?run deploy/secrets.sh}@postgres:5432/perdure?sslmode=verify-full&sslrootcert=/certificates/ca.pem
  PERDURE_MASTER_KEY: ${PERDURE_MASTER_KEY:?run deploy/secrets.sh}

x-deploy: &deploy ./deploy:/deploy:ro
x-client-certificates: &client-certificates ./certificates/client:/certificates:ro

x-tracing: &tracing
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces

x-probe: &probe
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 60s

x-recently-ready: &recently-ready
  <<: *probe
  test: ["CMD-SHELL", "find /tmp/ready -mmin -1 | grep -q ."]

x-prepared: &prepared
  pgbouncer: {condition: service_healthy}
  migrate: {condition: service_completed_successfully}
  temporal-namespace: {condition: service_completed_successfully}

x-process: &process
  build: {context: ., target: perdure}
  init: true
  restart: unless-stopped
  # Longer than PERDURE_DRAIN_SECONDS.
  stop_grace_period: 30s
  depends_on: *prepared

services:
  postgres:
    image: pgvector/pgvector:pg16
    restart: unless-stopped
    entrypoint: ["/bin/sh", "/deploy/postgres.sh"]
    environment:
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?run deploy/secrets.sh}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?run deploy/secrets.sh}
      WORKER_PASSWORD: ${WORKER_PASSWORD:?run deploy/secrets.sh}
      TEMPORAL_PASSWORD: ${TEMPORAL_PASSWORD:?run deploy/secrets.sh}
    volumes:
      - postgres:/var/lib/postgresql/data
      - *deploy
      - ./certificates/postgres:/certificates:ro
      - ./deploy/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      <<: *probe
      # Over TCP, which is closed until roles.sql has run.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postgres"]

  pgbouncer:
    build: {context: ., target: pgbouncer}
    restart: unless-stopped
    entrypoint: ["/bin/sh", "/deploy/pgbouncer.sh"]
    environment:
      WORKER_PASSWORD: ${WORKER_PASSWORD:?run deploy/secrets.sh}
    volumes: [*deploy, "./certificates/pgbouncer:/certificates:ro"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--port", "6432", "--username", "perdure_worker"]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    entrypoint: ["/bin/sh", "/deploy/temporal-schema.sh"]
    environment:
      SQL_HOST: postgres
      SQL_PASSWORD: ${TEMPORAL_PASSWORD:?run deploy/secrets.sh}
      SQL_TLS: "true"
      SQL_TLS_CA_FILE: /certificates/ca.pem
    volumes: [*deploy, *client-certificates]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_PASSWORD:?run deploy/secrets.sh}
      SQL_TLS_ENABLED: "true"
      SQL_CA: /certificates/ca.pem
      SQL_HOST_VERIFICATION: "true"
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal.yaml
      TEMPORAL_TLS_REQUIRE_CLIENT_AUTH: "true"
      TEMPORAL_TLS_SERVER_CA_CERT: /certificates/ca.pem
      TEMPORAL_TLS_SERVER_CERT: /certificates/cert.pem
      TEMPORAL_TLS_SERVER_KEY: /certificates/key.pem
      TEMPORAL_TLS_INTERNODE_SERVER_NAME: temporal
      TEMPORAL_TLS_FRONTEND_CERT: /certificates/cert.pem
      TEMPORAL_TLS_FRONTEND_KEY: /certificates/key.pem
      TEMPORAL_TLS_FRONTEND_SERVER_NAME: temporal
      TEMPORAL_TLS_CLIENT1_CA_CERT: /certificates/ca.pem
      TEMPORAL_TLS_CLIENT2_CA_CERT: /certificates/ca.pem
    volumes: [*deploy, "./certificates/temporal:/certificates:ro"]
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: ["CMD", "nc", "-z", "127.0.0.1", "7233"]

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    entrypoint: ["/bin/sh", "/deploy/temporal-namespace.sh"]
    environment: *temporal
    volumes: [*deploy, *client-certificates]
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_TLS_CA: /certificates/ca.pem
      TEMPORAL_TLS_CERT: /certificates/cert.pem
      TEMPORAL_TLS_KEY: /certificates/key.pem
      TEMPORAL_TLS_SERVER_NAME: temporal
      TEMPORAL_TLS_ENABLE_HOST_VERIFICATION: "true"
    volumes: [*client-certificates]
    # Whoever reaches this port can approve requests.
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8080/"]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # It makes the bucket at the first write.
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=0.0.0.0
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -master.telemetry=false
    environment: &s3-key
      AWS_ACCESS_KEY_ID: perdure
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/secrets.sh}
    volumes: ["snapshots:/data"]
    # Its ports other than S3's ask for no key, so only the VM hosts may reach it.
    networks: [snapshots]
    healthcheck:
      <<: *probe
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8333/healthz"]

  jaeger:
    image: jaegertracing/jaeger:2.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *probe
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:16686/"]

  migrate:
    build: {context: ., target: perdure}
    command: ["migrate"]
    environment:
      <<: *temporal
      PERDURE_MIGRATE_URL: postgresql://perdure_owner:${OWNER_PASSWORD:?run deploy/secrets.sh}@postgres:5432/perdure?sslmode=verify-full&sslrootcert=/certificates/ca.pem
      PERDURE_DATABASE_URL: *database-url
    volumes: [*client-certificates]
    depends_on:
      postgres: {condition: service_healthy}
      temporal-namespace: {condition: service_completed_successfully}

  worker: &worker
    <<: *process
    command: ["worker", "${APP:-app.py}", "--ready-file", "/tmp/ready"]
    environment:
      <<: [*settings, *tracing]
    # The model's settings, and the app's own.
    env_file: [{path: app.env, required: false}]
    volumes: ["${APP_FOLDER:-./examples/procurement}:/app:ro", *client-certificates, "worker:/data"]
    healthcheck: *recently-ready

  worker-2: *worker

  vmhost: &vmhost
    <<: *process
    build: {context: ., target: vmhost}
    command: ["vmhost", "--ready-file", "/tmp/ready"]
    # It snapshots its idle VMs before it stops.
    stop_grace_period: 2m
    environment:
      <<: [*settings, *tracing, *s3-key]
      PERDURE_VM_STORE_URL: s3://perdure/snapshots
      AWS_ENDPOINT: http://s3:8333
      AWS_REGION: us-east-1
    # The key of the model that programs in VMs call.
    env_file: [{path: vmhost.env, required: false}]
    volumes: [*client-certificates, "vmhost:/data"]
    networks: [default, snapshots]
    depends_on:
      <<: *prepared
      s3: {condition: service_healthy}
    healthcheck: *recently-ready

  vmhost-2:
    <<: *vmhost
    volumes: [*client-certificates, "vmhost-2:/data"]

  api: &api
    <<: *process
    command: ["serve", "--host", "0.0.0.0", "--port", "8700"]
    environment:
      <<: *settings
      PERDURE_API_URL: ${PUBLIC_URL:-http://127.0.0.1:8700}
      PERDURE_TEMPORAL_UI_URL: http://127.0.0.1:8233
      PERDURE_METRICS_TOKEN: ${METRICS_TOKEN:-}
    volumes: [*client-certificates]
    healthcheck:
      <<: *probe
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/health')"]

  api-2: *api

  proxy:
    image: nginx:1.26-alpine
    restart: unless-stopped
    command: ["nginx", "-e", "stderr", "-c", "/deploy/nginx.conf"]
    volumes: [*deploy]
    ports: ["127.0.0.1:8700:8700"]
    depends_on:
      api: {condition: service_healthy}
      api-2: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8700/health"]

networks:
  snapshots: {internal: true}

volumes:
  postgres:
  snapshots:
  vmhost:
  vmhost-2:
  worker:
