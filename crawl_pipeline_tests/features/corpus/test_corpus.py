import json
import sys
import threading
import time
from email.utils import formatdate

import pytest

from crawl_pipeline import ServiceError, SettingsError, run_tick
from crawl_pipeline.features import Settings
from crawl_pipeline.features.corpus import api as corpus_api
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.http_servers import signing_key
from crawl_pipeline_tests.support.samples import article, at, outbox, page, write_list

US = "NEW_TAB_EN_US"
LIST = {"pages": [page()], "live_articles": [article("https://a.example/from-the-file")]}


def approved(url, **changes):
    item = article()["corpus_item"]
    renamed = {
        "external_id": "externalId",
        "image_url": "imageUrl",
        "is_time_sensitive": "isTimeSensitive",
    }
    return {renamed.get(name, name): value for name, value in item.items()} | {"url": url} | changes


def section(*items, status="LIVE"):
    return {"status": status, "sectionItems": [{"approvedItem": item} for item in items]}


def sent():
    return [job["url"] for job in outbox("crawl-article")]


@pytest.fixture(autouse=True)
def one_article(corpus, monkeypatch):
    monkeypatch.setattr(corpus_api, "_BACKOFF", lambda _: 0)
    corpus.sections[US] = [section(approved("a"))]


def test_live_sections_of_every_surface_replace_the_files_articles(corpus, env):
    env(CORPUS_SCHEDULED_SURFACE_GUIDS=f"{US}, DE,")
    corpus.sections[US] += [section(approved("a"), approved("b", authors=None))]
    corpus.sections["DE"] = [section(approved(" b ")), section(approved("c"), status="SCHEDULED")]
    assert run_tick(LIST).live_articles == 2
    assert [(job["url"], job["corpus_item"]) for job in outbox("crawl-article")] == [
        ("a", article()["corpus_item"]),
        ("b", article(authors=[])["corpus_item"]),
    ]


def test_malformed_items_are_skipped_counted_and_named(corpus, cli):
    too_large = approved("big", excerpt="x" * 9_000_001)
    corpus.sections[US] += [section(None, approved("b", title=None), too_large), None]
    write_list([page()])
    for _ in ("from the API", "from the stored list"):
        report = json.loads(cli("tick", "--json").stdout)
        assert report["counts"]["live_articles"]["skipped"] == 4
        for name in ("sectionItems[0]: there is no", "b: corpus_item.title", "big: it makes a job"):
            assert name in report["warnings"][0]
    assert sent() == ["a"]


def test_the_api_is_read_once_an_interval(corpus):
    for minute in range(31):
        run_tick(LIST, now=at(minute))
    assert len(corpus.asked_for) == len(sent()) == 3


def test_a_new_surface_is_read_at_once(corpus, env):
    run_tick(LIST, now=at(0))
    env(CORPUS_SCHEDULED_SURFACE_GUIDS="DE")
    run_tick(LIST, now=at(1))
    assert corpus.asked_for == [US, "DE"]


def test_a_dry_run_stores_no_list_and_a_surface_filter_reads_none(corpus, cli):
    write_list([page()])
    for options in (["--dry-run"], ["--surface", "US"], []):
        assert cli("tick", *options).exit_code == 0
    assert corpus.asked_for == [US, US]


def test_a_key_set_and_other_claims_work(corpus, env):
    corpus.issuer, corpus.audience = "me", "you"
    keys = json.dumps({"keys": [signing_key().as_dict(private=True), {}]})
    env(CORPUS_API_JWK_JSON=keys, CORPUS_API_ISSUER="me", CORPUS_API_AUDIENCE="you")
    assert run_tick(LIST).live_articles == 1


def test_a_server_error_is_retried(corpus):
    corpus.faults = [(503, {}), (500, {})]
    assert run_tick(LIST).live_articles == 1


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ([(503, {})] * 3, "HTTP 503"),
        ([(403, {})], "HTTP 403"),
        ([(200, {"errors": [{"message": "no such surface"}], "data": None})], "no such surface"),
        ([(200, b"<html>")], "not JSON"),
        ([(200, {"data": {"getSectionsWithSectionItems": None}})], "list of sections"),
    ],
)
def test_with_no_list_the_pages_go_out_and_then_the_run_fails(corpus, faults, cause):
    corpus.faults = list(faults)
    with pytest.raises(ServiceError, match=f"Corpus API.*{cause}.*no earlier list"):
        run_tick(LIST)
    assert (outbox(), sent(), len(corpus.asked_for)) == ([page()], [], len(faults))


def test_the_server_refuses_another_key(env):
    env(
        CORPUS_API_JWK_JSON=json.dumps(signing_key("x").as_dict(private=True) | {"kid": "test-key"})
    )
    with pytest.raises(ServiceError, match="HTTP 401"):
        run_tick(LIST)


def test_a_silent_api_is_given_up_on(corpus, monkeypatch, stack):
    monkeypatch.setattr(corpus_api, "DEADLINE_SECONDS", 0.5)
    stack.callback((released := threading.Event()).set)
    corpus.faults = [lambda: released.wait() and (500, {})]
    with pytest.raises(ServiceError, match="no answer within"):
        run_tick(LIST)
    assert outbox() == [page()]


def test_the_last_good_list_serves_for_24_hours(corpus, caplog):
    run_tick(LIST, now=at(0))
    corpus.faults = [(403, {})] * 2
    assert run_tick(LIST, now=at(23 * 60)).live_articles == 1
    assert "the last good list is 23 hours old" in caplog.text
    with pytest.raises(ServiceError, match="25 hours old"):
        run_tick(LIST, now=at(25 * 60))
    assert (len(outbox()), len(sent())) == (3, 2)


def test_status_and_explain_use_the_stored_list(corpus, cli):
    run_tick(write_list([page()]))
    assert json.loads(cli("status", "--json").stdout)["counts"]["live_articles"]["listed"] == 1
    assert json.loads(cli("explain", "a", "--json").stdout)["kind"] == "live_article"
    assert corpus.asked_for == [US]


@pytest.mark.parametrize(
    "damage",
    [
        lambda key: json.dumps(key)[:-5],
        lambda key: json.dumps({name: key[name] for name in ("kty", "kid", "n", "e")}),
        lambda key: json.dumps({name: key[name] for name in key if name != "kid"}),
        lambda key: json.dumps(key | {"n": "AQAB"}),
        lambda key: json.dumps({"keys": []}),
        lambda key: json.dumps(key["d"]),
        lambda key: "7",
    ],
)
def test_a_bad_key_is_a_settings_error_that_does_not_show_it(env, damage):
    key = signing_key().as_dict(private=True)
    env(CORPUS_API_JWK_JSON=damage(key))
    with pytest.raises(SettingsError, match="CORPUS_API_JWK_JSON") as raised:
        run_tick(LIST)
    assert key["d"][:12] not in str(raised.value)
    assert raised.value.__context__ is None
    assert outbox() == []


def test_a_missing_extra_is_a_settings_error(monkeypatch):
    monkeypatch.delitem(sys.modules, corpus_api.__name__)
    monkeypatch.setitem(sys.modules, "httpx", None)
    with pytest.raises(SettingsError, match="the extra `corpus`"):
        run_tick(LIST)


@pytest.mark.parametrize(
    ("environment", "domain"), [("prod", "com"), ("stage", "dev"), (None, "dev")]
)
def test_only_prod_defaults_to_the_production_endpoint(env, pubsub, environment, domain):
    env(CORPUS_API_ENDPOINT=None, ENVIRONMENT=environment)
    assert (
        corpus_api.CorpusApi(load(Settings).corpus).endpoint
        == f"https://admin-api.getpocket.{domain}"
    )


def test_a_client_that_cannot_start_does_not_stop_the_pages(env):
    env(SSL_CERT_FILE="missing.pem")
    with pytest.raises(ServiceError, match="Corpus API"):
        run_tick(LIST)
    assert outbox() == [page()]


def test_a_run_that_lacks_live_articles_is_no_heartbeat(corpus, cli):
    write_list([page()])
    corpus.faults = [(403, {})]
    assert (cli("tick").exit_code, cli("status").exit_code) == (1, 1)


def test_a_list_from_the_future_is_read_again(corpus):
    for minute in (600, 0):
        run_tick(LIST, now=at(minute))
    assert len(corpus.asked_for) == 2


def test_a_token_that_the_api_echoes_is_hidden(corpus):
    corpus.faults = [lambda: (200, {"errors": [f"bad token {corpus.token}"]})]
    with pytest.raises(ServiceError, match=r"bad token \*\*\*"):
        run_tick(LIST)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"errors": [{"message": "Unknown kid.", "extensions": {"at": "x.js"}}]}, "Unknown kid"),
        ({"message": "Forbidden"}, '{"message": "Forbidden"}'),
        (b"<html>\n<h1>Access\ndenied</h1></html>", "Access denied"),
        (b"caf\xe9", "caf\N{REPLACEMENT CHARACTER}"),
    ],
)
def test_a_refusal_shows_its_cause_and_is_not_retried(corpus, body, cause):
    corpus.broken[US] = (400, body)
    with pytest.raises(ServiceError) as raised:
        run_tick(LIST)
    assert f"HTTP 400: {cause}. Pages" in str(raised.value)
    assert corpus.asked_for == [US]


@pytest.mark.parametrize(
    "echo",
    [
        lambda token: token,
        lambda token: token[:200],
        lambda token: token.rpartition(".")[2],
        lambda token: "/?key=hunter2",
        lambda token: "hunter2",
    ],
)
def test_a_refusal_shows_no_secret_and_stays_short(corpus, env, echo):
    env(CORPUS_API_ENDPOINT=load(Settings).corpus.corpus_api_endpoint + "/?key=hunter2")
    corpus.broken[US] = lambda: (401, f"bad {echo(corpus.token)} \x1b{'x' * 9_000}".encode())
    with pytest.raises(ServiceError, match=r"HTTP 401: bad (/\?)?\*\*\* ") as raised:
        run_tick(LIST)
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 600


@pytest.mark.slow
@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_waited_for(corpus, header):
    corpus.faults = [lambda: (429, b"", ("Retry-After", header()))]
    started = time.monotonic()
    assert run_tick(LIST).live_articles == 1
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(
    "header", ["", "soon", "-5", "nan", "inf", "Mon, 01 Jan 2001 00:00:00 GMT"]
)
def test_a_429_with_no_usable_wait_is_retried_as_usual(corpus, header):
    corpus.faults = [(429, b"", ("Retry-After", header))]
    assert run_tick(LIST).live_articles == 1


def test_a_wait_past_the_deadline_is_not_begun(corpus):
    corpus.faults = [(429, b"Slow down", ("Retry-After", "120"))]
    with pytest.raises(ServiceError, match="HTTP 429: Slow down; it asks to wait 120 s"):
        run_tick(LIST)
    assert corpus.asked_for == [US]


def test_its_articles_count_towards_the_lists_growth_and_the_cap(corpus, env, caplog):
    env(MAX_JOBS_PER_DAY=800)
    run_tick(LIST, now=at())
    corpus.sections[US] = [section(*(approved(f"story-{n}") for n in range(600)))]
    counts = run_tick(LIST, now=at(20))
    assert "grown from 1 to 600 live articles" in caplog.text
    assert 0 < counts.live_articles < 600
