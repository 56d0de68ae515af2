import json
import socket
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.queues.credentials import find_credentials
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline_tests.support.http_servers import signing_key

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")

# No test asks for a token, and each of them fails if a socket is opened.
NOWHERE = "https://127.0.0.1:1"
SCOPES = ["https://www.googleapis.com/auth/pubsub"]
PEM = signing_key().as_pem(private=True).decode()
KEY = {
    "type": "service_account",
    "client_email": "crawl@example.com",
    "private_key": PEM,
    "token_uri": NOWHERE,
}
USER = {
    "type": "authorized_user",
    "client_id": "crawl",
    "client_secret": "hunter2",
    "refresh_token": "hunter2",
}
EXTERNAL = {
    "type": "external_account",
    "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p",
    "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
    "token_url": NOWHERE,
}
FILES = {
    "oauth2.service_account": KEY,
    "oauth2.credentials": USER,
    "auth.identity_pool": EXTERNAL | {"credential_source": {"file": "token"}},
    "auth.pluggable": EXTERNAL | {"credential_source": {"executable": {"command": "/bin/false"}}},
    "auth.aws": EXTERNAL
    | {
        "subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
        "credential_source": {"environment_id": "aws1", "regional_cred_verification_url": NOWHERE},
    },
    "auth.external_account_authorized_user": USER
    | {"type": "external_account_authorized_user", "token_url": NOWHERE},
    "auth.impersonated_credentials": {
        "type": "impersonated_service_account",
        "source_credentials": USER,
        "service_account_impersonation_url": (
            f"{NOWHERE}/v1/projects/-/serviceAccounts/crawl@example.com:generateAccessToken"
        ),
    },
}


@pytest.fixture
def find(monkeypatch):
    def from_file(text, encoding="utf-8"):
        Path("key.json").write_text(text, encoding)
        return find_credentials(
            load(PubSubSettings, {"GOOGLE_APPLICATION_CREDENTIALS": "key.json"})
        )

    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("used the network"))
    return from_file


@pytest.mark.parametrize("module", FILES)
def test_each_kind_of_file_loads_offline_with_the_scope_of_pubsub(find, module):
    credentials = find(json.dumps(FILES[module]))
    assert type(credentials).__module__ == f"google.{module}"
    if module == "auth.impersonated_credentials":
        assert credentials._target_scopes == SCOPES
    elif module != "auth.external_account_authorized_user":
        assert list(credentials.scopes) == SCOPES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_saved_by_windows_loads(find, encoding):
    assert find(json.dumps(KEY), encoding).service_account_email == "crawl@example.com"


def test_googles_quota_project_still_applies(find, env):
    env(GOOGLE_CLOUD_QUOTA_PROJECT="billed")
    assert find(json.dumps(USER)).quota_project_id == "billed"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"private_key": "hunter2"', "not JSON, at line 1, column 26"),
        ('["hunter2"]', '"type" is not one of'),
        ('{"type": "hunter2"}', '"type" is not one of'),
        (json.dumps(KEY | {"private_key": "hunter2"}), "missing or damaged"),
        (json.dumps(EXTERNAL | {"credential_source": "hunter2"}), "missing or damaged"),
        ("hunter2" * 200_000, "larger than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_the_cause_and_no_secret(find, text, cause):
    with pytest.raises(SettingsError, match=f"GOOGLE_APPLICATION_CREDENTIALS.*{cause}") as raised:
        find(text)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_a_key_pasted_in_place_of_its_path_is_not_shown():
    with pytest.raises(SettingsError, match="GOOGLE_APPLICATION_CREDENTIALS") as raised:
        find_credentials(load(PubSubSettings, {"GOOGLE_APPLICATION_CREDENTIALS": json.dumps(USER)}))
    assert "hunter2" not in str(raised.value)


def test_checking_a_file_loads_no_grpc(env):
    env(PROJECT_ID="news", GOOGLE_APPLICATION_CREDENTIALS="key.json")
    Path("key.json").write_text(json.dumps(KEY))
    program = (
        "import sys; from crawl_pipeline import queues, settings;"
        "queues.check_credentials_file(settings.load(settings.groups.QueueSettings));"
        "print('google.auth' in sys.modules, 'grpc' in sys.modules)"
    )
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True) == "True False\n"
