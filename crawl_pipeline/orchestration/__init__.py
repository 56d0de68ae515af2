"""Dagster's parts: thin ops over the steps of a tick, and the jobs, schedules and checks."""
