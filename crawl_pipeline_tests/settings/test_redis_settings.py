import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load

INJECTED = {"REDIS_PORT": "tcp://10.0.0.7:6380"}


def addresses(**variables):
    return load(Settings, variables | {"JOB_SINK": "outbox"}).store.redis_addresses


def test_a_port_that_kubernetes_injects_is_ignored_in_every_configuration():
    assert load(Settings, INJECTED).store.redis_address is None
    assert addresses(REDIS_HOST="a", **INJECTED) == ["redis://a:6379"]
    assert addresses(REDIS_URL="redis://a:7", **INJECTED) == ["redis://a:7"]
    with pytest.raises(SettingsError, match="REDIS_PORT"):
        addresses(REDIS_HOST="a", REDIS_PORT="63 79")


@pytest.mark.parametrize(
    ("url", "seeds"),
    [
        ("redis://a:1,b", ["redis://a:1", "redis://b"]),
        ("redis://a:1, [::1]:2,", ["redis://a:1", "redis://[::1]:2"]),
        ("redis://:p@a:1, redis://:p@b:2", ["redis://:p@a:1", "redis://:p@b:2"]),
        ("rediss://u:p,w@a,b/0?x=1,2", ["rediss://u:p,w@a/0?x=1,2", "rediss://u:p,w@b/0?x=1,2"]),
        ("redis://:p,w@a", ["redis://:p,w@a"]),
    ],
)
def test_a_url_may_name_several_seeds(url, seeds):
    assert addresses(REDIS_URL=url, REDIS_CLUSTER="true") == seeds


def test_several_hosts_share_the_port():
    seeds = addresses(REDIS_HOST="a, ::1", REDIS_PORT=7, REDIS_CLUSTER="true")
    assert seeds == ["redis://a:7", "redis://[::1]:7"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"REDIS_URL": "redis://:hunter2@a,b", "REDIS_CLUSTER": ""}, "needs REDIS_CLUSTER=true"),
        ({"REDIS_HOST": "a,b", "REDIS_CLUSTER": ""}, "REDIS_HOST names several"),
        ({"REDIS_HOST": "a:1,b:2"}, "Ports go in"),
        ({"REDIS_URL": "redis://:hunter2@a,redis://b"}, "only in host and port"),
        ({"REDIS_URL": "redis://:hunter2@a,b:port"}, "must look like"),
        ({"REDIS_URL": "redis://:hunter2@,"}, "must look like"),
        ({"REDIS_URL": "redis://:1,hunter2/x@a"}, "must look like"),
    ],
)
def test_bad_seeds_are_refused_without_the_password(variables, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        addresses(**{"REDIS_CLUSTER": "true"} | variables)
    assert "hunter2" not in str(raised.value)
