"""Checking the options in REDIS_URL, and hiding its password in error messages."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import redis

from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import MASK, printable

# How redis-py fails on an option that it cannot use.
OPTION_ERRORS = (TypeError, ValueError, LookupError, AttributeError)
_FILE_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_CERT_REQS = ("required", "optional", "none")


def check_options(url: str) -> None:
    """Raise a SettingsError for an option that cannot work, and connect to nothing."""
    try:
        pool = redis.ConnectionPool.from_url(url)
        if pool.connection_kwargs.get("ssl_cert_reqs", "required") not in _CERT_REQS:
            given = pool.connection_kwargs["ssl_cert_reqs"]
            raise ValueError(f"ssl_cert_reqs={given} must be required, optional or none")
        # redis-py looks at the options only when it makes a connection. This one opens no socket.
        pool.make_connection()
        pool.get_encoder().encode("")
        _check_certificates(pool.connection_kwargs)
    except (*OPTION_ERRORS, OSError, redis.RedisError) as error:
        raise bad_option(error, url) from None


def bad_option(error: Exception, url: str) -> SettingsError:
    return SettingsError(f"REDIS_URL has a bad option: {redacted(error, url)}")


def redacted(error: Exception, url: str) -> str:
    text, parts = str(error), urlsplit(url)
    # A server that does not know a command echoes its arguments.
    for password in (unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])):
        text = text.replace(password, MASK) if password else text
    return printable(text, limit=400)


def _check_certificates(options: dict[str, Any]) -> None:
    files = {name: options[name] for name in _FILE_OPTIONS if name in options}
    if not files:
        return
    for path in files.values():
        Path(path).stat()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ssl_ca_certs" in files:
            context.load_verify_locations(files["ssl_ca_certs"])
        if "ssl_certfile" in files:
            # Pass an empty password if there is none. Otherwise OpenSSL would ask the terminal for
            # one.
            password = options.get("ssl_password", "")
            context.load_cert_chain(files["ssl_certfile"], files.get("ssl_keyfile"), password)
    except OSError as error:
        named = ", ".join(f"{name}={path}" for name, path in files.items())
        raise ValueError(f"{named} cannot be loaded as PEM: {error}") from None
