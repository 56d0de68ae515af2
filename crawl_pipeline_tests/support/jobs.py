"""The jobs of the set with no prefix."""

from crawl_pipeline.definitions import defs

crawl_tick = defs.resolve_job_def("crawl_tick")
crawl_backfill = defs.resolve_job_def("crawl_backfill")
prune_history = defs.resolve_job_def("prune_history")
crawl_tick_schedule = defs.resolve_schedule_def("crawl_tick_schedule")
