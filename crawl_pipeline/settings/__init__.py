"""Settings, from the environment or `.env`. An error names the variable."""

from crawl_pipeline.settings.groups import Settings
from crawl_pipeline.settings.reader import as_environment, load, read_variables

__all__ = ["Settings", "as_environment", "load", "read_variables"]
