"""Other people's text, made safe to put in a message, a log or a terminal."""

import difflib
from collections.abc import Iterable

MAX_SHOWN_CHARACTERS = 200


def printable(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Cut to `limit` characters, and spell out control and invisible ones."""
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


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a hint to append to a message, or nothing if no known word is close."""
    guess = closest(word, known)
    return f" (did you mean {quoted(guess)}?)" if guess else ""
