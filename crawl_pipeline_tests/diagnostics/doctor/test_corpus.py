import json
from pathlib import Path

from crawl_pipeline_tests.features.corpus.test_corpus import US, approved, section
from crawl_pipeline_tests.support.http_servers import signing_key


def test_each_surface_has_a_line_and_nothing_is_stored(doctor, env, corpus):
    env(CORPUS_SCHEDULED_SURFACE_GUIDS=f"{US},HOLED,MISTYPED,BROKEN")
    corpus.sections = {
        US: [section(approved("a"), approved("b")), section(approved("c"), status="EXPIRED")],
        "HOLED": [section(approved("a"), None)],
        "BROKEN": None,
    }
    found = doctor()
    surfaces = [check for check in found.checks if check["name"] == "corpus.surface"]
    assert [check["status"] for check in surfaces] == ["ok", "warning", "warning", "failed"]
    assert surfaces[0]["message"] == f"{US} has 2 live articles."
    assert (found.exit_code, found.status("corpus.key")) == (1, "ok")
    assert not Path(".crawl-pipeline").exists()


def test_a_key_that_the_api_refuses_fails_and_is_not_shown(doctor, env, corpus):
    jwk = signing_key("another-key").as_dict(private=True)
    env(CORPUS_API_JWK_JSON=json.dumps(jwk))
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"corpus.key"})
    assert jwk["d"] not in found.output
    assert corpus.token not in found.output


def test_a_key_that_cannot_sign_is_a_bad_setting(doctor, env, corpus):
    env(CORPUS_API_JWK_JSON=json.dumps(signing_key().as_dict(private=False)))
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (2, {"corpus.key"})
    assert found.status("outbox") == "ok"
