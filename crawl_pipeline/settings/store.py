"""Where the store is: in Redis, or else in a SQLite file."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from crawl_pipeline.settings.fields import (
    DEFAULT_HOME,
    HOST_PATTERN,
    AbsolutePath,
    ConflictError,
    EmulatorHost,
    JobSink,
    Port,
    Variables,
    is_kubernetes_port,
    matching,
)

_Hosts = Annotated[
    str,
    matching(
        rf"{HOST_PATTERN}(\s*,\s*{HOST_PATTERN})*,?",
        "a bare host, or several with commas between them. Ports go in REDIS_PORT or REDIS_URL",
    ),
]
_URL = re.compile(r"(?P<login>rediss?://(?:[^/?#]*@)?)(?P<hosts>[^/?#]*)(?P<path>.*)", re.DOTALL)


class StoreSettings(Variables):
    redis_url: SecretStr | None = None
    redis_host: _Hosts | None = None
    redis_port: Port | None = None
    redis_cluster: bool = False
    crawl_pipeline_home: AbsolutePath = DEFAULT_HOME
    # The outbox and the emulator each have markers of their own.
    job_sink: JobSink | None = None
    pubsub_emulator_host: EmulatorHost | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_port(cls, values: dict[str, str]) -> dict[str, str]:
        if "REDIS_URL" in values or is_kubernetes_port(values.get("REDIS_PORT")):
            return {name: value for name, value in values.items() if name != "REDIS_PORT"}
        return values

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        seeds = _url_of_each_seed(url.get_secret_value()) if url else []
        if not all(map(_is_redis_url, seeds)):
            raise ValueError(
                "must look like redis://[:password@]host[:port][/database], or rediss:// for TLS, "
                "with any / ? # or @ in the password percent-encoded"
            )
        if len({_URL.sub(r"\g<login>\g<path>", seed) for seed in seeds}) > 1:
            raise ValueError(
                "its nodes may differ only in host and port. "
                "Write the rest once: redis://[:password@]host:port,host:port"
            )
        return url

    @model_validator(mode="after")
    def _address_is_consistent(self) -> Self:
        address = self.redis_address
        if self.redis_url and self.redis_host:
            raise ConflictError("set REDIS_URL or REDIS_HOST, not both", "REDIS_URL", "REDIS_HOST")
        if not address and (self.redis_port or self.redis_cluster):
            names = "REDIS_PORT", "REDIS_CLUSTER"
            raise ConflictError(f"{' and '.join(names)} need REDIS_HOST or REDIS_URL", *names)
        if address and self.redis_cluster and urlsplit(address).path.strip("/0"):
            raise ConflictError(
                "REDIS_URL names a database, but with REDIS_CLUSTER there is only 0", "REDIS_URL"
            )
        if len(self.redis_addresses) > 1 and not self.redis_cluster:
            name = "REDIS_URL" if self.redis_url else "REDIS_HOST"
            raise ConflictError(f"{name} names several nodes, which needs REDIS_CLUSTER=true", name)
        return self

    @property
    def redis_addresses(self) -> list[str]:
        """The URL of Redis, or of each seed of a cluster. It may hold a password: never show it."""
        if self.redis_host:
            hosts = [f"[{host}]" if ":" in host else host for host in _listed(self.redis_host)]
            return [f"redis://{host}:{self.redis_port or 6379}" for host in hosts]
        return _url_of_each_seed(self.redis_url.get_secret_value()) if self.redis_url else []

    @property
    def redis_address(self) -> str | None:
        return next(iter(self.redis_addresses), None)


def _url_of_each_seed(text: str) -> list[str]:
    """Take redis://a,b as well as redis://a,redis://b. A password may hold a comma."""
    seeds = []
    for url in re.split(r",\s*(?=rediss?://)", text):
        parts = _URL.fullmatch(url)
        if parts and (hosts := _listed(parts["hosts"])):
            seeds += [parts["login"] + host + parts["path"] for host in hosts]
        else:
            seeds.append(url)
    return seeds


def _listed(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(_listed(parts.hostname or "")) and parts.port != 0
    except ValueError:
        return False
    return (
        url.startswith(("redis://", "rediss://"))
        and has_address
        and re.fullmatch(r"/?\d*", parts.path) is not None
        and "@" not in parts.query
        and not parts.fragment
    )
