from crawl_pipeline.settings.groups import *  # noqa: F403
