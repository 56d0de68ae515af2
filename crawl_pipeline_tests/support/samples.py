"""Lists to test with."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.planning.items import items_of

PROJECT_ROOT = Path(__file__).parents[2]
START = datetime(2026, 1, 31, 8, 15, 0, 123_000, tzinfo=UTC)
START_MS = 1_769_847_300_123
MINUTE = 60_000


def at(minutes=0, seconds=0):
    return START + timedelta(minutes=minutes, seconds=seconds)


def page(url="https://a.example/news", *contexts):
    pairs = [context.split("/") for context in contexts or ["US/news"]]
    return {"url": url, "contexts": [{"surface_id": s, "topic": t} for s, t in pairs]}


def pages(count):
    return [page(f"https://host{n % 97}.example/{n}") for n in range(count)]


def article(url="https://a.example/story", **changes):
    corpus_item = {
        "external_id": "id-1",
        "title": "Züge fahren 🚆",
        "excerpt": "",
        "authors": [{"name": "News desk"}],
        "status": "CORPUS",
        "language": "DE",
        "publisher": "Example",
        "image_url": "https://a.example/story.jpg",
        "topic": "TRAVEL",
        "is_time_sensitive": True,
    }
    return {"url": url, "corpus_item": corpus_item | changes}


def write_list(pages=(), live_articles=(), **extra):
    document = {"pages": list(pages), "live_articles": list(live_articles), **extra}
    Path("publishers.json").write_text(json.dumps(document))
    return document


def listed_items(document):
    return items_of(check_list(document))


def outbox(topic="crawl-article-discovery"):
    path = Path(f".crawl-pipeline/outbox/{topic}.jsonl")
    return (
        [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []
    )


def realistic_pages(count, seed=1):
    """Pages shaped like a production list: about 4 a host, up to 45, and 1.4 contexts each."""
    rng = random.Random(seed)
    markets = [
        ["EN_US", "EN_CA", "EN_GB"],
        ["DE_DE", "DE_CH", "DE_AT"],
        ["FR_FR", "FR_BE", "EN_IE"],
        ["IT_IT", "ES_ES", "PL_PL"],
    ]
    topics = "business entertainment food health money parenting politics science sports travel"
    result = []
    while len(result) < count:
        host, market = f"www.paper{len(result)}.example", rng.choice(markets)
        size = 45 if len(result) == 0 else min(45, int(rng.paretovariate(1.15) * 1.3))
        for number in range(size):
            topic = rng.choice(topics.split())
            surfaces = rng.sample(market, rng.choices([1, 2, 3], [70, 20, 10])[0])
            contexts = [f"NEW_TAB_{surface}/{topic}" for surface in surfaces]
            result.append(page(f"https://{host}/{topic}/{number}", *contexts))
    return result[:count]
