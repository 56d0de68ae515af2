"""The Dagster side: thin ops over the steps of a tick, and all that keeps them running."""
