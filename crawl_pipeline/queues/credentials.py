"""Google credentials. Apart from the connection, so that checking them loads no gRPC."""

from typing import Any

import google.auth
from google.auth.exceptions import GoogleAuthError

from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import SettingsError

_SCOPES = ["https://www.googleapis.com/auth/pubsub"]


def find_credentials(settings: PubSubSettings) -> Any:
    path = settings.google_application_credentials
    try:
        if path:
            return google.auth.load_credentials_from_file(str(path), _SCOPES)[0]
        return google.auth.default(_SCOPES)[0]
    except (GoogleAuthError, OSError, AttributeError):
        # Google's own text can quote the file.
        raise SettingsError(
            "GOOGLE_APPLICATION_CREDENTIALS does not name a readable credentials file"
            if path
            else "Pub/Sub needs Application Default Credentials, and none were found. Set "
            "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
        ) from None
