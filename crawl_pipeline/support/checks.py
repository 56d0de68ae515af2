"""The result of one of `doctor`'s checks."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from crawl_pipeline.support.errors import ExpectedError, ServiceError

SAMPLE_SIZE = 1_000

Value = TypeVar("Value")
Status = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    # The message says what was found, and then what to do about it.
    message: str
    # `doctor` exits with 2 if a failure is due to bad input, and with 1 if a service failed.
    is_bad_input: bool = False


def ok(name: str, message: str) -> Check:
    return Check(name, "ok", message)


def warning(name: str, message: str) -> Check:
    return Check(name, "warning", message)


def unchecked(name: str, reason: str) -> Check:
    return Check(name, "warning", f"could not check: {reason}")


def skipped(name: str) -> Check:
    return unchecked(name, "it depends on what failed above. Fix that first.")


def failed(name: str, message: str) -> Check:
    return Check(name, "failed", message)


def bad_input(name: str, message: str) -> Check:
    return Check(name, "failed", message, is_bad_input=True)


def failed_with(name: str, error: ExpectedError) -> Check:
    message = " ".join(line.strip() for line in str(error).splitlines())
    return Check(name, "failed", message, is_bad_input=not isinstance(error, ServiceError))


def guarded(name: str, checks: Iterator[Check]) -> Generator[Check, None, Any]:
    """Yield from `checks`, and turn an error that it raises into a failed check.

    Return what `checks` returns, or None if it raised.
    """
    try:
        return (yield from cast(Generator[Check, None, Any], checks))
    except ExpectedError as error:
        yield failed_with(name, error)
    except Exception as error:
        # Leave out the error's text, since it may hold a secret.
        remedy = "Run `crawl-pipeline tick --dry-run` to see the error."
        yield failed(name, f"The check stopped with {type(error).__name__}. {remedy}")
    return None


def sample(items: Sequence[Value]) -> Sequence[Value]:
    """Return evenly spaced items, so that a check costs the same on any list."""
    return items[:: math.ceil(len(items) / SAMPLE_SIZE) or 1]
