"""The result of one check."""

from dataclasses import dataclass
from typing import Literal

from crawl_pipeline.support.errors import ExpectedError, ServiceError

Status = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    # What was found, and then what to do about it.
    message: str
    is_bad_input: bool = False


def ok(name: str, message: str) -> Check:
    return Check(name, "ok", message)


def warning(name: str, message: str) -> Check:
    return Check(name, "warning", message)


def unchecked(name: str, reason: str) -> Check:
    return Check(name, "warning", f"could not check: {reason}")


def failed(name: str, message: str) -> Check:
    return Check(name, "failed", message)


def bad_input(name: str, message: str) -> Check:
    return Check(name, "failed", message, is_bad_input=True)


def failed_with(name: str, error: ExpectedError) -> Check:
    message = " ".join(line.strip() for line in str(error).splitlines())
    return Check(name, "failed", message, is_bad_input=not isinstance(error, ServiceError))
