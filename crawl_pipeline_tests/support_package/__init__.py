"""The tests of `crawl_pipeline.support`. The folder `support` beside this one holds helpers."""
