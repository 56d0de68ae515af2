"""Helpers for messages. Text from users is made safe to show in a log or a terminal."""

import difflib
import re
from collections.abc import Iterable

MAX_SHOWN_CHARACTERS = 200
MASK = "***"

# People paste passwords unescaped, so one may hold a slash, a space or an @ of its own.
_PASSWORD = re.compile(
    r"""
    (?: (?P<user> :[/\\]{2} [^\n/?\#:"\[]*+ : )
        (?! \s | // | \d++ (?: [/?\#"] | [^\w\s@]?\s ) )       # not a port, nor a second scheme
        (?: (?!://) (?: \\["\\]?+ | [^"\\@] | "(?![\s,:}\]]) ) )++  # within one JSON string
      | (?: ^ | (?<=") ) (?P<bare_user> (?!mailto:) (?://)? \w [^\s/?\#:"]*+ : )
        (?! // | \d++[/?\#] ) [^\s"@]++
    ) (?: [^\s/?\#"]* @ )
    """,
    re.VERBOSE,
)


def masked(text: str) -> str:
    """Hide the password of each URL in a text. JSON stays valid."""
    return _PASSWORD.sub(rf"\g<user>\g<bare_user>{MASK}@", text) if "@" in text else text


def printable(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Mask passwords, cut to `limit` characters, and escape unprintable ones."""
    text = masked(text)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." if len(text) > limit else shown


def quoted(text: str) -> str:
    return f'"{printable(text)}"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name[:MAX_SHOWN_CHARACTERS].casefold(): name for name in known}
    close = difflib.get_close_matches(word[:MAX_SHOWN_CHARACTERS].casefold(), by_folded, 1, cutoff)
    return by_folded[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a hint to append to a message, or nothing if no known word is close."""
    guess = closest(word, known, cutoff)
    return f" (did you mean {quoted(guess)}?)" if guess else ""
