"""Settings, from the environment or a file in the format of `.env`."""

from crawl_pipeline.settings.reader import as_environment, load, load_usable, read_variables
from crawl_pipeline.settings.source import ENVIRONMENT, Source

__all__ = ["ENVIRONMENT", "Source", "as_environment", "load", "load_usable", "read_variables"]
