"""Watching what the workers do with our jobs, and holding jobs back while they are stalled."""
