"""What is timed. Each runs in a fresh process: `python -m benchmarks.contenders NAME`.

A contender does its imports and set-up, and returns the function to time.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

TOPIC = "projects/local/topics/crawl-article-discovery"
INTERVAL_MS = 20 * 60 * 1000
LIFETIME_SECONDS = 30 * 24 * 60 * 60

Timed = Callable[[], object]


def ours() -> Timed:
    """The steps that the job's three ops call."""
    _import_the_clients()
    from crawl_pipeline.features import Settings
    from crawl_pipeline.features.findings import Findings
    from crawl_pipeline.settings import load
    from crawl_pipeline.tick.backends import backends_for_run
    from crawl_pipeline.tick.load import load_inputs
    from crawl_pipeline.tick.options import RunOptions
    from crawl_pipeline.tick.run import carry_out, plan_tick

    def steps() -> None:
        inputs = load_inputs(load(Settings))
        with closing(backends_for_run(inputs.settings)) as backends:
            findings = Findings()
            carry_out(plan_tick(inputs, RunOptions(), backends, findings), backends, findings)

    return steps


def watching() -> Timed:
    """The same steps, with the workers watched and held."""
    import crawl_pipeline.features.watching.feature  # noqa: F401

    os.environ["WORKER_WATCH"] = "hold"
    return ours()


def uncounted() -> Timed:
    """The same steps, with no ledger and no check for a pause."""
    from crawl_pipeline.tick.spending import Meter

    Meter.open_day = Meter.write_breakdown = Meter.today = lambda *_, **__: None
    Meter.attempt = lambda *_: nullcontext()
    return ours()


def with_rules(cap: str, pacing: str, work: str) -> Timed:
    """A tick or `diff`, with the rules that `benchmarks.rules` wrote."""
    os.environ |= {"CADENCE_RULES_PATH": "rules.toml", "PACING": pacing}
    if cap == "capped":
        os.environ["MAX_JOBS_PER_DAY"] = "50000"
    if work == "tick":
        return ours()
    from crawl_pipeline.cli.diff import diff

    return lambda: diff([os.environ["PUBLISHERS_PATH"]] * 2, standalone_mode=False)


def simulation(pacing: str) -> Timed:
    """`crawl-pipeline simulate`, for a day."""
    from crawl_pipeline.cli import main

    os.environ["PACING"] = pacing
    return lambda: main(["simulate", "--hours", "24", "--json"], standalone_mode=False)


def library() -> Timed:
    """The public functions. The list is validated twice, since `run_tick` checks it again."""
    _import_the_clients()
    from crawl_pipeline import load_publisher_list, run_tick

    return lambda: run_tick(load_publisher_list(os.environ["PUBLISHERS_PATH"]))


def baseline() -> Timed:
    """What a competent user would write: MGET, the batching client, and a pipeline."""
    import redis
    from google.cloud import pubsub_v1

    def tick() -> None:
        pages = _read_pages()
        for page in pages:
            assert isinstance(page["url"], str)
            assert page["url"].strip()
            assert page["contexts"]
            assert all(c["surface_id"].strip() and c["topic"].strip() for c in page["contexts"])
        client = redis.Redis.from_url(os.environ["REDIS_URL"])
        keys, now = _keys(pages), time.time_ns() // 1_000_000
        publisher = pubsub_v1.PublisherClient(pubsub_v1.types.BatchSettings(max_messages=1_000))
        futures = [
            (key, publisher.publish(TOPIC, _job(page)))
            for page, key, marker in zip(pages, keys, client.mget(keys), strict=True)
            if marker is None or now - int(marker) >= INTERVAL_MS
        ]
        pipeline = client.pipeline(transaction=False)
        for key, future in futures:
            future.result()
            pipeline.set(key, now, ex=LIFETIME_SECONDS)
        pipeline.execute()

    return tick


def floor() -> Timed:
    """Only the servers' share of a tick: the same requests, but encoded before the timer starts."""
    import grpc
    import redis
    from google.pubsub_v1 import PublishRequest

    pages = _read_pages()
    keys = _keys(pages)
    pool = redis.ConnectionPool.from_url(os.environ["REDIS_URL"])
    pack = pool.get_connection().pack_command
    script = "for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1], 'EX', ARGV[2]) end"
    reads = [pack("MGET", *keys[n : n + 5_000]) for n in range(0, len(keys), 5_000)]
    batches = [
        (
            PublishRequest.pb()(
                topic=TOPIC, messages=[{"data": _job(page)} for page in pages[n : n + 500]]
            ).SerializeToString(),
            pack("EVAL", script, len(keys[n : n + 500]), *keys[n : n + 500], 1, LIFETIME_SECONDS),
        )
        for n in range(0, len(keys), 500)
    ]
    channel = grpc.insecure_channel(os.environ["PUBSUB_EMULATOR_HOST"])
    publish = channel.unary_unary("/google.pubsub.v1.Publisher/Publish")

    def call_redis(command: Any) -> None:
        connection = pool.get_connection()
        connection.send_packed_command(command)
        connection.read_response()
        pool.release(connection)

    def tick() -> None:
        for command in reads:
            call_redis(command)
        with ThreadPoolExecutor(2) as lanes:
            list(lanes.map(lambda batch: (publish(batch[0]), call_redis(batch[1])), batches))

    return tick


def command() -> Timed:
    """`crawl-pipeline tick`, to be timed as a whole process. Each round starts with no data."""
    from crawl_pipeline.cli import main

    return lambda: main(["tick", "--discard-copy"], standalone_mode=False)


def bare_job() -> Timed:
    """Three ops that do nothing, with the same imports and instance config."""
    import dagster as dg
    import google.pubsub_v1  # noqa: F401
    import redis  # noqa: F401

    @dg.op
    def first() -> int:
        return 0

    @dg.op
    def second(value: int) -> int:
        return value

    @dg.op
    def third(value: int) -> int:
        return value

    @dg.job(executor_def=dg.in_process_executor, resource_defs={"io_manager": dg.mem_io_manager})
    def job() -> None:
        third(second(first()))

    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    home = os.environ["CRAWL_PIPELINE_HOME"]
    return lambda: job.execute_in_process(quiet, dg.DagsterInstance.from_config(home))


def _import_the_clients() -> None:
    for module in ("state.redis_store", "state.redis_cluster", "queues.pubsub"):
        import_module(f"crawl_pipeline.{module}")
    from crawl_pipeline.features import Settings
    from crawl_pipeline.state.copy import COPIED
    from crawl_pipeline.state.ledger import Breakdown

    # Pydantic usually builds a model's schema at import, but ours are built on first use. Build
    # them now, so that this is left out of the timing like any other import.
    for model in (Settings, Breakdown, *COPIED):
        model.model_rebuild()


def _read_pages() -> list[dict[str, Any]]:
    return json.loads(Path(os.environ["PUBLISHERS_PATH"]).read_bytes())["pages"]


def _keys(pages: list[dict[str, Any]]) -> list[str]:
    return ["page:enqueued:" + sha256(page["url"].strip().encode()).hexdigest() for page in pages]


def _job(page: dict[str, Any]) -> bytes:
    return json.dumps({"url": page["url"], "contexts": page["contexts"]}).encode()


def _peak_mb() -> float:
    # On Linux, getrusage() would count the parent that this process was forked from.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    contenders = (
        ours,
        uncounted,
        watching,
        with_rules,
        simulation,
        library,
        baseline,
        floor,
        command,
        bare_job,
    )
    name, *arguments = sys.argv[1].split()
    timed = {contender.__name__: contender for contender in contenders}[name](*arguments)
    started = time.perf_counter()
    timed()
    print(json.dumps({"seconds": time.perf_counter() - started, "peak_mb": _peak_mb()}))
