"""Where Redis is."""

import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from crawl_pipeline.settings.fields import Host, Port, Variables


class RedisSettings(Variables):
    redis_url: SecretStr | None = None
    redis_host: Host | None = None
    redis_port: Port | None = None
    redis_cluster: bool = False

    @model_validator(mode="before")
    @classmethod
    def _url_overrides_port(cls, values: dict[str, str]) -> dict[str, str]:
        # Kubernetes sets REDIS_PORT=tcp://... wherever a service is named redis.
        has_url = "REDIS_URL" in values
        return {k: v for k, v in values.items() if not (has_url and k == "REDIS_PORT")}

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not _is_redis_url(url.get_secret_value()):
            raise ValueError(
                "must look like redis://[:password@]host[:port][/database], or rediss:// for TLS, "
                "with any / ? # or @ in the password percent-encoded"
            )
        return url

    @model_validator(mode="after")
    def _address_is_whole(self) -> Self:
        address = self.redis_address
        if self.redis_url and self.redis_host:
            raise ValueError("set REDIS_URL or REDIS_HOST, not both")
        if not address and (self.redis_port or self.redis_cluster):
            raise ValueError("REDIS_PORT and REDIS_CLUSTER need REDIS_HOST or REDIS_URL")
        if address and self.redis_cluster and urlsplit(address).path.strip("/0"):
            raise ValueError("REDIS_URL names a database, but with REDIS_CLUSTER there is only 0")
        return self

    @property
    def redis_address(self) -> str | None:
        """The URL of Redis. It may hold a password: never show it."""
        if self.redis_host:
            host = f"[{self.redis_host}]" if ":" in self.redis_host else self.redis_host
            return f"redis://{host}:{self.redis_port or 6379}"
        return self.redis_url.get_secret_value() if self.redis_url else None


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        url.startswith(("redis://", "rediss://"))
        and has_address
        and re.fullmatch(r"/?\d*", parts.path) is not None
        and "@" not in parts.query
        and not parts.fragment
    )
