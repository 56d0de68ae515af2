"""Running and pruning a local Dagster."""
