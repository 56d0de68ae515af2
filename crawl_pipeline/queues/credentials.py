"""Loading Google credentials. This module imports no gRPC, so checking them is quick."""

import json
from pathlib import Path
from typing import Any

import google.auth
from google.auth import (
    aws,
    external_account_authorized_user,
    identity_pool,
    impersonated_credentials,
    pluggable,
)
from google.auth.credentials import CredentialsWithQuotaProject
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account

from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes

_SCOPES = ["https://www.googleapis.com/auth/pubsub"]
_MAX_FILE_BYTES = 1_000_000
_AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"


def find_credentials(settings: PubSubSettings) -> Any:
    """Return the credentials in the configured file, or else Google's default ones.

    Loading a file makes no request and runs no program. That happens only when a token is needed.
    """
    if path := settings.google_application_credentials:
        return _from_file(path)
    try:
        return google.auth.default(_SCOPES)[0]
    except (GoogleAuthError, OSError, AttributeError):
        # Leave out Google's error message, since it can quote the credentials file.
        raise SettingsError(
            "Pub/Sub needs Application Default Credentials, and none were found. Set "
            "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
        ) from None


def _from_file(path: Path) -> Any:
    try:
        credentials = _from_info(json.loads(decode(read_bytes(path, _MAX_FILE_BYTES))))
    except UnreadableFileError as error:
        cause = str(error)
    except json.JSONDecodeError as error:
        cause = f"it is not JSON, at line {error.lineno}, column {error.colno}"
    except Exception:
        # Google's loaders raise many kinds of error, whose text can quote the file.
        cause = "a field is missing or damaged"
    else:
        if isinstance(credentials, CredentialsWithQuotaProject):
            return credentials.with_quota_project_from_environment()
        return credentials
    # Raise outside the `except`, so that no chained error holds the key. Omit the path, since a
    # common mistake is to set the variable to the key itself.
    raise SettingsError(
        f"GOOGLE_APPLICATION_CREDENTIALS does not name a readable credentials file: {cause}"
    )


def _from_info(info: Any) -> Any:
    """Choose the loader by type. Google's generic one is deprecated, and uses the network."""
    match info:
        case {"type": "service_account"}:
            return service_account.Credentials.from_service_account_info(info, scopes=_SCOPES)
        case {"type": "authorized_user"}:
            return user_credentials.Credentials.from_authorized_user_info(info, _SCOPES)
        case {"type": "external_account"} if info.get("subject_token_type") == _AWS_TOKEN_TYPE:
            return aws.Credentials.from_info(info, scopes=_SCOPES)
        case {"type": "external_account", "credential_source": {"executable": dict()}}:
            return pluggable.Credentials.from_info(info, scopes=_SCOPES)
        case {"type": "external_account"}:
            return identity_pool.Credentials.from_info(info, scopes=_SCOPES)
        case {"type": "external_account_authorized_user"}:
            return external_account_authorized_user.Credentials.from_info(info)
        case {"type": "impersonated_service_account"}:
            impersonated = impersonated_credentials.Credentials
            return impersonated.from_impersonated_service_account_info(info, _SCOPES)
    raise UnreadableFileError(
        'its "type" is not one of those that Pub/Sub accepts, such as "service_account"'
    )
