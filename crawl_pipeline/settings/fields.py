"""Field types, validators and the base class for settings."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.support.text_file import NOT_A_PATH, is_address

HOST_PATTERN = r"(?:[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)"
_TOPIC_NAME = "[A-Za-z][A-Za-z0-9_.~+%-]{2,254}"
_TOPIC = rf"(projects/[^/\s]+/topics/)?{_TOPIC_NAME}"


def _within_marker_lifetime(minutes: float) -> float:
    if minutes > MARKER_LIFETIME_DAYS * 24 * 60:
        raise ValueError(f"must not be longer than the {MARKER_LIFETIME_DAYS} days a marker lasts")
    return minutes


def _cap(text: str) -> int:
    """Read a cap. Our messages write 171,000, and Helm writes a large number as 5e+06."""
    plain = re.sub(r"[,_ ](?=\d{3}\b|\d{3}_)", "", text)
    # Much of the world means 171000 by 171.000, so that must not be read as 171.
    is_number = re.fullmatch(r"\+?\d+(\.0|(\.\d+)?[eE]\+?\d+)?", plain)
    if not is_number or float(plain) > 10**12 or float(plain) % 1:
        raise ValueError("must be a whole number of jobs up to a trillion, such as 171000")
    if not float(plain):
        raise ValueError("must be at least 1. Unset it for no cap, or run `crawl-pipeline pause`")
    return int(float(plain))


def _absolute(path: str | Path) -> Path:
    if is_address(path):
        raise ValueError(NOT_A_PATH)
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def is_valid_topic(path: str) -> bool:
    """Would Pub/Sub accept the name? It reserves the prefix "goog", which the outbox allows."""
    return bool(re.fullmatch(f"(?!goog){_TOPIC_NAME}", path.rpartition("/")[2]))


def is_kubernetes_port(value: object) -> bool:
    """For each service NAME, Kubernetes sets NAME_PORT=tcp://..., which is not meant for us."""
    return str(value).startswith(("tcp://", "udp://", "sctp://"))


def matching(pattern: str | re.Pattern[str], expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"must be {expected}")
        return value

    return AfterValidator(check)


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Interval = Annotated[Positive, AfterValidator(_within_marker_lifetime)]
Cap = Annotated[int, BeforeValidator(_cap)]
Port = Annotated[int, Field(ge=1, le=65_535)]
AbsolutePath = Annotated[Path, BeforeValidator(_absolute)]
Host = Annotated[str, matching(HOST_PATTERN, "a bare host")]
Topic = Annotated[str, matching(_TOPIC, "a topic's name, or projects/PROJECT/topics/NAME")]
JobSink = Literal["pubsub", "outbox"]
EmulatorHost = Annotated[
    str, matching(r"[\w.:\[\]-]+:\d+", "a host and port, such as localhost:8085")
]
DEFAULT_HOME = Path(".crawl-pipeline")
DEFAULT_LIST = Path("publishers.json")


class Fault(NamedTuple):
    """What is wrong with the settings, and which variables cause it."""

    message: str
    variables: tuple[str, ...]


class ConflictError(ValueError):
    """Settings that are valid one by one do not fit together. Unsetting `variables` ends that."""

    def __init__(self, message: str, *variables: str) -> None:
        super().__init__(message)
        self.variables = variables


class Variables(BaseModel):
    """A group of settings. The field `tick_minutes` is read from the variable TICK_MINUTES.

    A field may be another group, which is read from the same variables.
    """

    model_config = ConfigDict(
        alias_generator=str.upper, frozen=True, validate_default=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _pass_on_to_groups(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values | {name.upper(): values for name in cls.groups()}

    @classmethod
    @cache
    def groups(cls) -> dict[str, type["Variables"]]:
        return {
            name: field.annotation
            for name, field in cls.model_fields.items()
            if isinstance(field.annotation, type) and issubclass(field.annotation, Variables)
        }

    @classmethod
    @cache
    def names(cls) -> frozenset[str]:
        """Return the name of each variable that it reads."""
        own = frozenset(name.upper() for name in cls.model_fields if name not in cls.groups())
        return own.union(*(group.names() for group in cls.groups().values()))

    @classmethod
    def names_of_type(cls, wanted: type) -> frozenset[str]:
        """Return the name of each variable whose value is read as this type."""
        fields = cls.model_fields.items()
        own = frozenset(name.upper() for name, field in fields if _has(field.annotation, wanted))
        return own.union(*(group.names_of_type(wanted) for group in cls.groups().values()))


def _has(annotation: object, wanted: type) -> bool:
    return annotation is wanted or any(_has(part, wanted) for part in get_args(annotation))
