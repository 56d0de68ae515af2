# The whole stack on one machine, with Google's Pub/Sub emulator. From the project's root:
#   DAGSTER_PG_PASSWORD=choose-one docker compose -f deploy/compose.yaml up --build
name: crawl-pipeline

x-dagster-environment: &dagster-environment
  DAGSTER_PG_HOST: postgres
  DAGSTER_PG_PORT: "5432"
  DAGSTER_PG_DB: dagster
  DAGSTER_PG_USER: dagster
  DAGSTER_PG_PASSWORD: ${DAGSTER_PG_PASSWORD:?choose a password for PostgreSQL}
  CODE_SERVER_HOST: code
  CODE_SERVER_PORT: "4000"
  DAGSTER_DAEMON_HEARTBEAT_TOLERANCE: "300"

x-dagster: &dagster
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  environment: *dagster-environment

# The scheduler's settings and files.
x-scheduler: &scheduler
  <<: *dagster
  environment:
    <<: *dagster-environment
    REDIS_URL: redis://redis:6379/0
    PUBSUB_EMULATOR_HOST: pubsub:8085
    CADENCE_RULES_PATH: /config/rules.toml
  # A file that an editor replaces is seen only after `docker compose restart code status`.
  volumes:
    - ../publishers.json:/config/publishers.json:ro
    - ./rules.toml:/config/rules.toml:ro

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_DB: dagster
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${DAGSTER_PG_PASSWORD:?choose a password for PostgreSQL}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  pubsub:
    image: google/cloud-sdk:emulators
    restart: unless-stopped
    command: [gcloud, beta, emulators, pubsub, start, --project=local, "--host-port=0.0.0.0:8085"]
    ports: ["127.0.0.1:8085:8085"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8085"]
      interval: 5s
      retries: 24

  # Runs are processes of the code server.
  code:
    <<: *scheduler
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, --port, "4000"]
      interval: 15s
      timeout: 15s
      retries: 8
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
      pubsub: { condition: service_healthy }

  daemon:
    <<: *dagster
    command: [dagster-daemon, run]
    healthcheck:
      test: [CMD, dagster-daemon, liveness-check]
      interval: 60s
      timeout: 30s
      start_period: 60s
    depends_on:
      code: { condition: service_healthy }

  webserver:
    <<: *dagster
    command: [dagster-webserver, --host, 0.0.0.0, --port, "3000"]
    # The UI has no login: keep this on loopback.
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:3000/server_info")
      interval: 30s
      timeout: 10s
      start_period: 60s
    depends_on:
      code: { condition: service_healthy }

  # Healthy while ticks succeed. This cannot be the code server's own health check: the daemon waits
  # for that one, and no tick succeeds before the daemon starts.
  status:
    <<: *scheduler
    command: [sleep, infinity]
    healthcheck:
      test: [CMD, crawl-pipeline, status]
      interval: 60s
      timeout: 60s
      start_period: 3m
    depends_on:
      redis: { condition: service_healthy }

volumes:
  postgres:
  redis:
