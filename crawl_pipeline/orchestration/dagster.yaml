# Dagster's instance config for one machine. Run history is kept in SQLite, beside this file.

telemetry:
  enabled: false
nux:
  enabled: false

# One tick or backfill at a time, for each prefix. Pools let runs overlap, or leak their slot
# after a kill.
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

# Enforces each job's dagster/max_runtime tag, so that a dead run frees the queue.
run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  start_timeout_seconds: 120
  cancel_timeout_seconds: 60

# The ops print nothing, and capturing their output costs four processes a run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# For the schedules' own records. Runs are deleted by the job prune_history.
retention:
  schedule:
    purge_after_days: 14
  sensor:
    purge_after_days: 2
