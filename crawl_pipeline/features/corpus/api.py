"""The client of the Corpus API. It needs the extra `corpus`."""

import asyncio
import json
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qsl

import httpx
import tenacity
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from crawl_pipeline.features.corpus.replies import cause_in, seconds_to_wait, sections_in
from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError, SettingsError
from crawl_pipeline.support.wording import printable

DEADLINE_SECONDS = 12.0
MAX_REPLY_BYTES = 64 * 1024 * 1024
_TOKEN_LIFETIME_SECONDS = 300
_TRIES = 3
_BACKOFF = tenacity.wait_exponential(0.5, exp_base=3)

_QUERY = """
query LiveArticles($scheduledSurfaceGuid: ID!) {
  getSectionsWithSectionItems(scheduledSurfaceGuid: $scheduledSurfaceGuid) {
    status
    sectionItems {
      approvedItem {
        externalId url title excerpt authors { name } status
        language publisher imageUrl topic isTimeSensitive
      }
    }
  }
}
"""

# A surface's sections, or why they could not be read.
Reading = list[Any] | ServiceError


class _TransientError(ServiceError):
    """A failure that is worth another try."""

    def __init__(self, cause: str, wait_seconds: int = 0) -> None:
        super().__init__(f"{cause}; it asks to wait {wait_seconds:,} s" if wait_seconds else cause)
        self.wait_seconds = wait_seconds


class CorpusApi:
    def __init__(self, settings: CorpusSettings) -> None:
        assert settings.corpus_api_jwk_json is not None
        self._settings = settings
        self._key = _signing_key(settings.corpus_api_jwk_json.get_secret_value())
        domain = "com" if settings.environment == "prod" else "dev"
        self.endpoint = settings.corpus_api_endpoint or f"https://admin-api.getpocket.{domain}"
        names = map(str.strip, settings.corpus_scheduled_surface_guids.split(","))
        self.surfaces = list(dict.fromkeys(filter(None, names)))

    def read_surfaces(self, surfaces: Sequence[str]) -> dict[str, Reading]:
        """Read these surfaces within the deadline. A failure affects only its surface."""
        if not surfaces:
            return {}
        # Use asyncio, which can cancel a slow reply. Run it in a thread, since the caller may
        # already have an event loop.
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(asyncio.run, self._read_all(surfaces)).result(DEADLINE_SECONDS + 1)
        except Exception as error:
            return dict.fromkeys(surfaces, self._failure(error))
        finally:
            pool.shutdown(wait=False)

    async def _read_all(self, surfaces: Sequence[str]) -> dict[str, Reading]:
        deadline = asyncio.get_running_loop().time() + DEADLINE_SECONDS
        headers = {
            "Authorization": f"Bearer {self._token()}",
            "apollographql-client-name": "crawl-pipeline",
            "apollographql-client-version": version("crawl-pipeline"),
        }
        async with httpx.AsyncClient(headers=headers, timeout=None) as client:
            readings = await asyncio.gather(*(self._read(client, s, deadline) for s in surfaces))
        return dict(zip(surfaces, readings, strict=True))

    async def _read(self, client: httpx.AsyncClient, surface: str, deadline: float) -> Reading:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            wait=_wait_seconds,
            # Do not wait until the deadline: the timeout would hide the real cause.
            stop=tenacity.stop_after_attempt(_TRIES)
            | tenacity.stop_before_delay(DEADLINE_SECONDS - 0.5),
            reraise=True,
        )
        try:
            async with asyncio.timeout_at(deadline):
                return await retrying(self._read_once, client, surface)
        except Exception as error:
            return self._failure(error)

    async def _read_once(self, client: httpx.AsyncClient, surface: str) -> list[Any]:
        query = {"query": _QUERY, "variables": {"scheduledSurfaceGuid": surface}}
        try:
            async with client.stream("POST", self.endpoint, json=query) as reply:
                status = f"HTTP {reply.status_code}"
                wait_seconds = seconds_to_wait(reply.headers.get("Retry-After", ""))
                if reply.is_server_error:
                    raise _TransientError(status, wait_seconds)
                body = await _body_of(reply)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _TransientError(f"{type(error).__name__}: {printable(str(error))}") from None
        secrets = _secrets_of(reply.request)
        if reply.is_success:
            return sections_in(body, secrets)
        cause = f"{status}: {said}" if (said := cause_in(body, secrets)) else status
        if reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise _TransientError(cause, wait_seconds)
        # The API answers a bad key with HTTP 400.
        if reply.status_code in (400, 401, 403):
            raise AccessDeniedError(cause)
        raise ServiceError(cause)

    def _failure(self, error: Exception) -> ServiceError:
        if isinstance(error, ServiceError):
            cause = str(error)
        elif isinstance(error, TimeoutError):
            cause = f"no answer within {DEADLINE_SECONDS:g} s"
        else:
            # Omit the error's message, which may quote a proxy's password.
            cause = f"{type(error).__name__} in the client; check the proxy and SSL_CERT variables"
        kind = AccessDeniedError if isinstance(error, AccessDeniedError) else ServiceError
        return kind(f"The Corpus API at {self.endpoint.partition('?')[0]} failed: {cause}")

    def _token(self) -> str:
        issued_at = int(time.time())
        claims = {
            "iat": issued_at,
            "exp": issued_at + _TOKEN_LIFETIME_SECONDS,
            "iss": self._settings.corpus_api_issuer,
            "aud": self._settings.corpus_api_audience,
            "name": "Article Crawler",
            "identities": [{"userId": "ML"}],
            "custom:groups": json.dumps(["mozilliansorg_pocket_scheduled_surface_curator_full"]),
        }
        return jwt.encode({"alg": "RS256", "kid": self._key.kid}, claims, self._key)


def _wait_seconds(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.wait_seconds if isinstance(error, _TransientError) else 0)


async def _body_of(reply: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in reply.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise ServiceError(f"its reply is over {MAX_REPLY_BYTES:,} bytes")
    return bytes(body)


def _secrets_of(request: httpx.Request) -> list[str]:
    """Return the secrets that a reply may echo: the token, and values in the endpoint's query."""
    token, query = request.headers["Authorization"].split()[1], request.url.query.decode()
    found = [token, token.rpartition(".")[2], query, *(value for _, value in parse_qsl(query))]
    # Skip short values. Masking the "1" of ?v=1 would garble the message.
    return [secret for secret in found if len(secret) >= 6]


def _signing_key(text: str) -> RSAKey:
    try:
        jwk = json.loads(text)
        jwk = jwk["keys"][0] if "keys" in jwk else jwk
        with warnings.catch_warnings(action="ignore"):
            key = RSAKey.import_key(dict(jwk))
        # Try to sign, which fails for a public key or a key with another use.
        jwt.encode({"alg": "RS256"}, {}, key)
        if key.kid:
            return key
        fault = 'has no "kid"'
    except json.JSONDecodeError:
        fault = "is not JSON"
    except (JoseError, ValueError, LookupError, TypeError):
        fault = "cannot sign with RS256"
    # Raise outside the `except`, so that no chained error can quote the key.
    raise SettingsError(
        f'CORPUS_API_JWK_JSON {fault}. It must be a private RSA key as a JWK, or {{"keys": [...]}}.'
    )
