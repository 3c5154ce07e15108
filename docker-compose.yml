# Perdure on one Docker host. See docs/operations.md.
#
#   sh deploy/secrets.sh
#   docker compose up --build --detach
#
# No secret has a default, and every port is published on loopback only.
name: perdure

x-database-url: &database-url
  postgresql://perdure_worker:${WORKER_PASSWORD:?run deploy/secrets.sh}@postgres:5432/perdure

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  PERDURE_DATABASE_URL: *database-url
  PERDURE_MASTER_KEY: ${PERDURE_MASTER_KEY:?run deploy/secrets.sh}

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
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?run deploy/secrets.sh}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?run deploy/secrets.sh}
      WORKER_PASSWORD: ${WORKER_PASSWORD:?run deploy/secrets.sh}
      TEMPORAL_PASSWORD: ${TEMPORAL_PASSWORD:?run deploy/secrets.sh}
    # Temporal's services alone can hold the default of 100.
    command: ["postgres", "-c", "max_connections=300"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      <<: *probe
      # Over TCP, which is closed until roles.sql has run.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postgres"]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    entrypoint: ["/bin/sh", "/deploy/temporal-schema.sh"]
    environment:
      SQL_PASSWORD: ${TEMPORAL_PASSWORD:?run deploy/secrets.sh}
    volumes: ["./deploy:/deploy:ro"]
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
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal.yaml
    volumes: ["./deploy:/deploy:ro"]
    # Whoever reaches this port or the UI's can approve requests.
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: ["CMD", "nc", "-z", "127.0.0.1", "7233"]

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    entrypoint: ["/bin/sh", "/deploy/temporal-namespace.sh"]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: ["./deploy:/deploy:ro"]
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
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
    command: ["server", "-s3", "-ip.bind=0.0.0.0", "-master.volumePreallocate=false"]
    environment: &s3-key
      AWS_ACCESS_KEY_ID: perdure
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/secrets.sh}
    volumes: ["snapshots:/data"]
    # Its ports other than S3's ask for no key, so only the VM host may reach it.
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
      PERDURE_MIGRATE_URL: postgresql://perdure_owner:${OWNER_PASSWORD:?run deploy/secrets.sh}@postgres:5432/perdure
      PERDURE_DATABASE_URL: *database-url
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      postgres: {condition: service_healthy}
      temporal-namespace: {condition: service_completed_successfully}

  worker:
    <<: *process
    command: ["worker", "${APP:-app.py}", "--ready-file", "/tmp/ready"]
    environment:
      <<: [*settings, *tracing]
    # The model's settings, and the app's own.
    env_file: [{path: app.env, required: false}]
    volumes:
      - ${APP_FOLDER:-./examples/procurement}:/app:ro
      - worker:/data
    healthcheck: *recently-ready

  vmhost:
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
    volumes: ["vmhost:/data"]
    networks: [default, snapshots]
    depends_on:
      <<: *prepared
      s3: {condition: service_healthy}
    healthcheck: *recently-ready

  api:
    <<: *process
    command: ["serve", "--host", "0.0.0.0", "--port", "8700"]
    environment:
      <<: *settings
      PERDURE_API_URL: ${PUBLIC_URL:-http://127.0.0.1:8700}
      PERDURE_TEMPORAL_UI_URL: http://127.0.0.1:8233
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      <<: *probe
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/health')"]

networks:
  snapshots: {internal: true}

volumes:
  postgres:
  snapshots:
  vmhost:
  worker:
