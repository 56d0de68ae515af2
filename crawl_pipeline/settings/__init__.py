"""Settings, from the environment or `.env`. An error names the variable."""

from crawl_pipeline.settings.reader import (
    as_environment,
    load,
    load_usable,
    read_leniently,
    read_variables,
)

__all__ = ["as_environment", "load", "load_usable", "read_leniently", "read_variables"]
