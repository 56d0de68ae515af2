import json
from contextlib import suppress
from datetime import datetime

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.items import NOUNS, Kind
from crawl_pipeline.contracts.messages import (
    validate_crawl_article_discovery_message,
    validate_crawl_article_message,
)
from crawl_pipeline.queues import describe_queue
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.wording import masked, printable
from crawl_pipeline.worker import parse_job


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each job as one line of JSON.")
def tail(as_json: bool) -> None:
    """Show jobs as they are published, until Ctrl-C. Workers still get every one."""
    with suppress(KeyboardInterrupt):
        settings = load(QueueSettings)
        settings.check_sink()
        if settings.uses_outbox:
            from crawl_pipeline.queues.follow_outbox import follow
        else:
            from crawl_pipeline.queues.follow_pubsub import follow
        with follow(settings) as jobs:
            click.echo(f"Following the {describe_queue(settings)}", err=True)
            for kind, data in jobs:
                try:
                    click.echo(_line(kind, data, as_json))
                except ValueError as error:
                    output.print_warning(f"a malformed {NOUNS[kind]} job: {printable(str(error))}")


def _line(kind: Kind, data: bytes, as_json: bool) -> str:
    if kind == "pages":
        page = validate_crawl_article_discovery_message(parse_job(data))
        job, url = json.dumps(page), page["url"]
        detail = ", ".join(f"{c['surface_id']}/{c['topic']}" for c in page["contexts"])
    else:
        article = validate_crawl_article_message(parse_job(data))
        job, url = json.dumps(article), article["url"]
        detail = article["corpus_item"]["title"] if "corpus_item" in article else ""
    if as_json:
        return masked(job)
    label = "page" if kind == "pages" else "article"
    return (
        f"{datetime.now().astimezone():%H:%M:%S}  {label:7}  {printable(url)}  {printable(detail)}"
    )
