"""StatsD, OTLP and Sentry, each off unless set. A failure to report never fails a tick."""
