"""Learning when each page publishes.

`record` turns the workers' events into a `history` and a `summary` for each page. `intervals` reads
the summaries alone, and shares the `budget` among the pages.
"""
