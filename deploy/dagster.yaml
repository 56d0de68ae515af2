# Dagster's instance config for a deployment: run history in PostgreSQL. All else is as on one
# machine, and crawl_pipeline/orchestration/dagster.yaml gives the reasons.

storage:
  postgres:
    postgres_db:
      hostname: { env: DAGSTER_PG_HOST }
      port: { env: DAGSTER_PG_PORT }
      db_name: { env: DAGSTER_PG_DB }
      username: { env: DAGSTER_PG_USER }
      password: { env: DAGSTER_PG_PASSWORD }

telemetry:
  enabled: false
nux:
  enabled: false

concurrency:
  runs:
    tag_concurrency_limits:
      - key: crawl_pipeline/writes_markers
        value:
          applyLimitPerUniqueValue: true
        limit: 1

run_coordinator:
  module: dagster
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1

run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  start_timeout_seconds: 120
  cancel_timeout_seconds: 60

compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  schedule:
    purge_after_days: 14
  sensor:
    purge_after_days: 2
