"""What is wrong with a list or a message, and where."""

from collections.abc import Sequence
from typing import NamedTuple

from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.support.wording import masked, printable


class Problem(NamedTuple):
    """An error or a warning about a file. `validate` counts warnings by `kind`."""

    path: str
    message: str
    url: str | None = None
    kind: str = ""

    def __str__(self) -> str:
        place = f"{self.path}: " if self.path else ""
        entry = f" (in {printable(self.url)})" if self.url else ""
        return f"{place}{self.message}{entry}"


class MessageValidationError(ExpectedError, ValueError):
    """A message or a publisher list is malformed. The text names the field by its whole path."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [Problem("", message)]


def validation_error(problems: Sequence[Problem], source: str = "") -> MessageValidationError:
    """Return one error whose text shows the first few problems, in the file named by `source`."""
    source, lines = masked(source), [str(problem) for problem in problems[:5]]
    if len(problems) > len(lines):
        lines.append("There are more: `crawl-pipeline validate` lists them.")
    if source and len(lines) > 1:
        return MessageValidationError("\n  ".join([f"{source}:", *lines]), problems)
    return MessageValidationError((f"{source}: " if source else "") + "\n".join(lines), problems)
