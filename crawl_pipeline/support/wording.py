"""Helpers for messages. Text from users is made safe to show in a log or a terminal."""

import difflib
import re
from collections.abc import Iterable, Sequence

MAX_SHOWN_CHARACTERS = 200
MASK = "***"
_MAX_GUESSES = 10

# People paste passwords unescaped, so one may hold a slash, a space or an @ of its own.
_PASSWORD = re.compile(
    r"""
    (?: (?P<user> :[/\\]{2} [^\n/?\#:"\[]*+ : )
        (?! \s | // | \d++ (?: [/?\#"] | [^\w\s@]?\s ) )       # not a port, nor a second scheme
        (?: (?!://) (?: \\["\\]?+ | [^"\\@] | "(?![\s,:}\]]) ) )++  # within one JSON string
      | (?: ^ | (?<=") ) (?P<bare_user> (?!mailto:) (?://)? \w [^\s/?\#:"]*+ : )
        (?! // | \d++[/?\#] ) [^\s"@]++
    ) (?: [^\s/?\#"]* @ )
    # A later @ ends the password too, unless it starts a segment of the path, as in /@news.
    (?: (?: (?!://) [^\s"] )* (?: (?<!/) @ | @ (?= [\w-]+ [.:] \w ) ) )?
    """,
    re.VERBOSE,
)
_SECRET_PARAMETER = re.compile(
    r"""
    (?P<name> [?&;\#]
      (?: key | auth | authorization | sig | hmac | jwt | pass | pwd
        | [\w.-]{0,40} (?: token | secret | password | passwd | signature | credentials?
                         | session [_-]? id
                         | (?: api | app | access | auth | client | licen[cs]e | private | secret
                             | subscription ) [_-]? key )
      ) =
    )
    (?: [^\s&\#"\\] | \\[^\s"nrt] )+    # whole JSON escapes, within one string and one line
    (?<! [.,;:)'`] )                    # not the punctuation after a URL
    """,
    re.VERBOSE | re.IGNORECASE,
)


def masked(text: str) -> str:
    """Hide the password and the secret parameters of each URL in a text. JSON stays valid."""
    if "@" in text:
        text = _PASSWORD.sub(rf"\g<user>\g<bare_user>{MASK}@", text)
    if "=" in text:
        text = _SECRET_PARAMETER.sub(rf"\g<name>{MASK}", text)
    return text


def has_password(url: str) -> bool:
    return bool(_PASSWORD.search(url))


def printable(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Mask secrets, cut to `limit` characters, and escape unprintable ones."""
    text = masked(text)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." if len(text) > limit else shown


def quoted(text: str) -> str:
    return f'"{printable(text)}"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], separator: str = ", ", limit: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    shown = list(map(quoted, names[:limit]))
    if len(names) > limit:
        shown.append(f"{len(names) - limit:,} more")
    return separator.join(shown)


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(_equally_close(word, known, cutoff)), None)


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a hint to append to a message, or nothing if no known word is close."""
    guesses = _equally_close(word, known, cutoff)
    return f" (did you mean {listed(guesses, ' or ', _MAX_GUESSES)}?)" if guesses else ""


def _equally_close(word: str, known: Iterable[str], cutoff: float) -> list[str]:
    word = word[:MAX_SHOWN_CHARACTERS].casefold()
    names = {name[:MAX_SHOWN_CHARACTERS].casefold(): name for name in known}
    close = difflib.get_close_matches(word, names, _MAX_GUESSES, cutoff)
    scores = {name: difflib.SequenceMatcher(None, name, word).ratio() for name in close}
    best = [name for name in close if scores[name] == scores[close[0]]]
    # Spelling says nothing about a country code: EN_UK is no closer to EN_US than to EN_GB.
    stem = word[:-2]
    if stem.endswith("_") and word not in names and any(name[:-2] == stem for name in best):
        best += sorted(name for name in names if name[:-2] == stem and name not in best)
    return [names[name] for name in best]
