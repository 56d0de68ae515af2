"""What the workers do with our jobs. It is imported only with WORKER_WATCH, or by `doctor`."""
