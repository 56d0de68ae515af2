"""Stand-ins for the HTTP services that cannot run here: the Corpus API and Sentry."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from joserfc.jwk import RSAKey


@contextmanager
def http_server(respond):
    """Serve POSTs with `respond(headers, body) -> (status, reply, *headers)`. Yield host:port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, reply, *headers = respond(
                self.headers, self.rfile.read(int(self.headers["Content-Length"]))
            )
            body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@cache
def signing_key(kid="test-key"):
    return RSAKey.generate_key(2048, {"kid": kid})


class CorpusService:
    """Checks the token without the library that signed it.

    `faults` are served first, to any surface. `broken` has a lasting one for a surface.
    """

    def __init__(self):
        self.sections = {}
        self.faults = []
        self.broken = {}
        self.asked_for = []
        self.issuer, self.audience = "https://getpocket.com", "https://admin-api.getpocket.com/"

    def respond(self, headers, body):
        query = json.loads(body)
        surface = query["variables"]["scheduledSurfaceGuid"]
        self.asked_for.append(surface)
        if not self._is_authorised(headers):
            return 401, {}
        if fault := self.faults.pop(0) if self.faults else self.broken.get(surface):
            return fault() if callable(fault) else fault
        assert "getSectionsWithSectionItems(scheduledSurfaceGuid:" in query["query"]
        return 200, {"data": {"getSectionsWithSectionItems": self.sections.get(surface, [])}}

    def _is_authorised(self, headers):
        self.token = headers["Authorization"].removeprefix("Bearer ")
        parts = self.token.split(".")
        header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
        try:
            signed = ".".join(parts[:2]).encode()
            signing_key().public_key.verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        header, claims = json.loads(header), json.loads(claims)
        return (
            (header["alg"], header["kid"]) == ("RS256", "test-key")
            and headers["apollographql-client-name"]
            and headers["apollographql-client-version"]
            and abs(claims["iat"] - time.time()) < 60
            and claims
            == {
                "iat": claims["iat"],
                "exp": claims["iat"] + 300,
                "iss": self.issuer,
                "aud": self.audience,
                "name": "Article Crawler",
                "identities": [{"userId": "ML"}],
                "custom:groups": '["mozilliansorg_pocket_scheduled_surface_curator_full"]',
            }
        )
