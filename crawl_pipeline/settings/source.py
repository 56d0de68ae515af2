"""Where the variables come from: the environment, a file in the format of `.env`, or a caller."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from crawl_pipeline.settings.env_file import Reading, read_env_file
from crawl_pipeline.settings.fields import DEFAULT_HOME, DEFAULT_LIST, Fault
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import is_address

_DEFAULT_PATHS = {"PUBLISHERS_PATH": DEFAULT_LIST, "CRAWL_PIPELINE_HOME": DEFAULT_HOME}
PATH_VARIABLES = frozenset(
    {*_DEFAULT_PATHS, "CADENCE_RULES_PATH", "DAGSTER_HOME", "GOOGLE_APPLICATION_CREDENTIALS"}
    | {
        f"OTEL_EXPORTER_OTLP_{signal}{option}"
        for signal in ("", "METRICS_")
        for option in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
    }
)
# Matches just before the value of an option in REDIS_URL that names a file by a relative path.
_RELATIVE_TLS_FILE = re.compile(r"[?&]ssl_(?:ca_certs|ca_path|certfile|keyfile)=(?!/|%2[Ff])")

# The file that `--env-file` names. It takes the place of `.env` for one command.
_chosen_env_file: ContextVar[Path | None] = ContextVar("env_file", default=None)


@dataclass(frozen=True)
class Source:
    """With neither `settings` nor `env_file`, it is the environment and `.env`.

    Either of the two replaces those, and `settings` wins over `env_file`.
    """

    settings: Mapping[str, object] | None = field(default=None, repr=False)
    env_file: Path | None = None
    # Where `.env` is, and where relative paths start, other than those of `env_file`. None is the
    # current folder.
    folder: Path | None = None

    @property
    def is_environment(self) -> bool:
        return self.settings is None and self.env_file is None

    def read(self) -> dict[str, str | Fault]:
        """Return the variables as they are now. An empty value is unset."""
        variables, unreadable_lines = self.read_leniently()
        # Such a line may hide a cap.
        if unreadable_lines:
            raise SettingsError(unreadable_lines[0])
        return variables

    def read_leniently(self) -> Reading:
        """Like `read`, but return the lines that cannot be read, and raise for none of them."""
        given = self.read_without_files()
        named_file = _chosen_env_file.get() if self.is_environment else self.env_file
        path = named_file or (self.folder or Path.cwd()) / ".env"
        in_file: dict[str, str | Fault] = {}
        unreadable_lines: list[str] = []
        if named_file or (self.is_environment and path.exists() and not path.is_dir()):
            in_file, unreadable_lines = read_env_file(path, text_values(given))
        folder = named_file.parent if named_file else self.folder
        defaults = _anchored(_DEFAULT_PATHS, folder) if folder else {}
        variables = defaults | _anchored(in_file, folder) | given
        if self.is_environment:
            # Report the file's mistake even if the environment sets the variable, since Dagster may
            # have copied it from this file.
            variables |= {name: f for name, f in in_file.items() if isinstance(f, Fault)}
        return Reading(variables, unreadable_lines)

    def read_without_files(self) -> dict[str, str | Fault]:
        return _anchored(os.environ if self.is_environment else self.settings or {}, self.folder)

    def read_what_it_can(self) -> dict[str, str | Fault]:
        """For a caller that must go on, and leaves it to a run to report a bad file."""
        try:
            return self.read_leniently().variables
        except SettingsError:
            return self.read_without_files()


ENVIRONMENT = Source()


@contextmanager
def using_env_file(path: Path) -> Iterator[None]:
    token = _chosen_env_file.set(path.expanduser().absolute())
    try:
        yield
    finally:
        _chosen_env_file.reset(token)


def text_values(variables: Mapping[str, object]) -> dict[str, str]:
    """Return each value as text, and leave out the blank ones and the faults."""
    values = {}
    for name, value in variables.items():
        if value is not None and not isinstance(value, Fault) and (text := str(value).strip()):
            values[str(name)] = text
    return values


def _anchored(variables: Mapping[str, object], folder: Path | None) -> dict[str, str | Fault]:
    """Return the values and the faults, with each relative path starting from the folder."""
    values = text_values(variables)
    if folder:
        for name in PATH_VARIABLES & values.keys():
            if not is_address(values[name]):
                values[name] = str(folder / os.path.expanduser(values[name]))  # noqa: PTH111
        if url := values.get("REDIS_URL"):
            start = quote(f"{folder}/")
            values["REDIS_URL"] = _RELATIVE_TLS_FILE.sub(lambda found: found[0] + start, url)
    return {**values, **{name: f for name, f in variables.items() if isinstance(f, Fault)}}
