import pytest

from crawl_pipeline.orchestration.instance.home import open_instance
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings


@pytest.fixture
def instance():
    with open_instance(load(HistorySettings)) as opened:
        yield opened
