"""Google's emulator, and the real client's view of it or of the test server."""

import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from google import pubsub_v1
from google.api_core.exceptions import AlreadyExists

from crawl_pipeline_tests.support.processes import free_port, is_listening, running, wait_for


@contextmanager
def google_emulator():
    # Found by its path, since running gcloud may look for credentials.
    sdk = Path(shutil.which("gcloud") or "/no/such/gcloud").resolve().parents[1]
    program = sdk / "platform/pubsub-emulator/bin/cloud-pubsub-emulator"
    if not program.exists() or not shutil.which("java"):
        pytest.skip(
            "No Pub/Sub emulator: install Java, and `gcloud components install pubsub-emulator`"
        )
    port = free_port()
    command = [program, "--host=127.0.0.1", f"--port={port}"]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: is_listening(port))
        yield f"127.0.0.1:{port}"


def create_subscription(project, topic, name):
    """PUBSUB_EMULATOR_HOST must be set, here and in `publish`."""
    topic, path = f"projects/{project}/topics/{topic}", f"projects/{project}/subscriptions/{name}"
    with pubsub_v1.PublisherClient() as publisher, suppress(AlreadyExists):
        publisher.create_topic(name=topic, timeout=30)
    with pubsub_v1.SubscriberClient() as subscriber:
        subscriber.create_subscription(name=path, topic=topic, timeout=30)
    return path


def publish(topic, *payloads):
    with pubsub_v1.PublisherClient() as publisher:
        publisher.publish(topic=topic, messages=[{"data": data} for data in payloads], timeout=30)
