"""The client of the Corpus API. It needs the extra `corpus`."""

import asyncio
import json
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import httpx
import tenacity
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from crawl_pipeline.settings import Settings
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import printable

DEADLINE_SECONDS = 12.0
MAX_REPLY_BYTES = 64 * 1024 * 1024
_TOKEN_LIFETIME_SECONDS = 300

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


class _PassingError(ServiceError):
    """Worth another try."""


class CorpusApi:
    def __init__(self, settings: Settings) -> None:
        assert settings.corpus_api_jwk_json is not None
        self._settings = settings
        self._key = _signing_key(settings.corpus_api_jwk_json.get_secret_value())
        domain = "com" if settings.environment == "prod" else "dev"
        self.endpoint = settings.corpus_api_endpoint or f"https://admin-api.getpocket.{domain}"
        names = map(str.strip, settings.corpus_scheduled_surface_guids.split(","))
        self.surfaces = list(dict.fromkeys(filter(None, names)))

    def read_sections(self) -> dict[str, list[Any]]:
        """Return the sections of every surface, or raise a ServiceError within the deadline."""
        # asyncio can cancel a reply that trickles. It gets a thread, as the caller may have a loop.
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(asyncio.run, self._read_all()).result(DEADLINE_SECONDS + 1)
        except ServiceError as error:
            cause = str(error)
        except TimeoutError:
            cause = f"no answer within {DEADLINE_SECONDS:g} s"
        except Exception as error:
            # Nothing may stop the pages. The text is left out: it may quote a proxy's password.
            cause = f"{type(error).__name__} in the client; check the proxy and SSL_CERT variables"
        finally:
            pool.shutdown(wait=False)
        raise ServiceError(f"The Corpus API at {self.endpoint.partition('?')[0]} failed: {cause}")

    async def _read_all(self) -> dict[str, list[Any]]:
        headers = {
            "Authorization": f"Bearer {self._token()}",
            "apollographql-client-name": "crawl-pipeline",
            "apollographql-client-version": version("crawl-pipeline"),
        }
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            httpx.AsyncClient(headers=headers, timeout=None) as client,
        ):
            replies = await asyncio.gather(*(self._read(client, s) for s in self.surfaces))
        return dict(zip(self.surfaces, replies, strict=True))

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_PassingError),
        stop=tenacity.stop_after_attempt(3),
        wait=tenacity.wait_exponential(0.5, exp_base=3),
        reraise=True,
    )
    async def _read(self, client: httpx.AsyncClient, surface: str) -> list[Any]:
        query = {"query": _QUERY, "variables": {"scheduledSurfaceGuid": surface}}
        body = bytearray()
        try:
            async with client.stream("POST", self.endpoint, json=query) as reply:
                if not reply.is_success:
                    kind = _PassingError if reply.is_server_error else ServiceError
                    raise kind(f"HTTP {reply.status_code} for {printable(surface)}")
                async for chunk in reply.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise ServiceError(f"its reply is over {MAX_REPLY_BYTES:,} bytes")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _PassingError(f"{type(error).__name__}: {printable(str(error))}") from None
        return _sections(body, printable(surface), client.headers["Authorization"].split()[1])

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


def _sections(body: bytearray, surface: str, token: str) -> list[Any]:
    try:
        reply = json.loads(body)
        if errors := reply.get("errors"):
            first = json.dumps(errors, ensure_ascii=False).replace(token, "***")
            raise ServiceError(f"errors for {surface}: {printable(first)}")
        sections = reply["data"]["getSectionsWithSectionItems"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        sections = None
    if not isinstance(sections, list):
        raise ServiceError(f"its reply for {surface} is not JSON with a list of sections")
    return sections


def _signing_key(text: str) -> RSAKey:
    try:
        jwk = json.loads(text)
        jwk = jwk["keys"][0] if "keys" in jwk else jwk
        with warnings.catch_warnings(action="ignore"):
            key = RSAKey.import_key(dict(jwk))
        # Signing finds a public key, or one meant for something else.
        jwt.encode({"alg": "RS256"}, {}, key)
        if key.kid:
            return key
        fault = 'has no "kid"'
    except json.JSONDecodeError:
        fault = "is not JSON"
    except (JoseError, ValueError, LookupError, TypeError):
        fault = "cannot sign with RS256"
    # Raised out here, with no link to an error that may quote the key.
    raise SettingsError(
        f'CORPUS_API_JWK_JSON {fault}. It must be a private RSA key as a JWK, or {{"keys": [...]}}.'
    )
