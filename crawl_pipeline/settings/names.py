"""Telling a mistyped name of a setting from another program's variable."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise

from crawl_pipeline.support.wording import quoted

# If one of these were ignored, more would be sent than was meant. So a mistake in one fails the
# run.
LIMITS = frozenset(
    {"MAX_JOBS_PER_DAY", "MAX_JOBS_PER_MONTH", "CADENCE_RULES_PATH", "PUBLISHER_PAGE_LIMIT"}
)

_TYPESCRIPT_NAMES = {
    "LIVE_ARTICLE_INTERVAL_MINUTES": "LIVE_ARTICLE_REFRESH_MINUTES",
    "CORPUS_REFRESH_MINUTES": "LIVE_ARTICLE_REFRESH_MINUTES, which also says how often it is read",
    "TICK_INTERVAL_MS": "TICK_MINUTES, in minutes",
    "STALE_TICK_THRESHOLD_MINUTES": "HEALTH_MAX_AGE_MINUTES",
}
_SYNONYMS = {
    "MAX_DAILY_JOBS": "MAX_JOBS_PER_DAY",
    "MAX_MONTHLY_JOBS": "MAX_JOBS_PER_MONTH",
    "MAXIMUM_JOBS_PER_DAY": "MAX_JOBS_PER_DAY",
    "MAXIMUM_JOBS_PER_MONTH": "MAX_JOBS_PER_MONTH",
    "MAX_JOBS_DAILY": "MAX_JOBS_PER_DAY",
    "MAX_JOBS_MONTHLY": "MAX_JOBS_PER_MONTH",
    "MAX_JOBS_PER_HOUR": "MAX_JOBS_PER_DAY",
    "MAX_JOBS_PER_WEEK": "MAX_JOBS_PER_DAY",
    "BILLING_DATE": "BILLING_DAY",
    "CADENCE_RULES_FILE": "CADENCE_RULES_PATH",
}
# Many programs prefix their variables with their own name, so a user may guess that we do.
_OUR_PREFIX = re.compile(r"(?i)^CRAWL_PIPELINE_(?=\w+_)")
_NAME_SIMILARITY = 0.85
# This allows one wrong letter in a word of three.
_WORD_SIMILARITY = 0.66


def name_warnings(given: Iterable[str], known: frozenset[str]) -> list[str]:
    """Warn of each near miss of a setting, and of each name of the TypeScript scheduler."""
    warnings, given = [], set(given)
    for name in sorted(given - known):
        if name in _TYPESCRIPT_NAMES:
            warnings.append(f"{name} is ignored. Set {_TYPESCRIPT_NAMES[name]}.")
        # A near miss of a limit that is not set is an error, and needs no warning too.
        elif (meant := meant_name(name, known)) and meant not in LIMITS - given:
            warnings.append(f"{quoted(name)} is ignored. Did you mean {meant}?")
    return warnings


def mistyped_limit(name: str, limit: str) -> str:
    return f"{quoted(name)}, which is not a setting. Write {limit}, or remove it."


@lru_cache(maxsize=10_000)
def meant_name(name: str, known: frozenset[str]) -> str | None:
    """Return the setting that `name` is, or is a near miss of.

    A name with a word of its own is another program's, however alike the rest is:
    PUBSUB_EMULATOR_PORT, or STAGE_MAX_JOBS_PER_DAY.
    """
    words = _words(_OUR_PREFIX.sub("", name))
    spellings = _spellings(known)
    for letters in get_close_matches("".join(words), spellings, cutoff=_NAME_SIMILARITY):
        spelling = spellings[letters]
        if all(_is_part_of(spelling, word) for word in words):
            return _SYNONYMS.get(spelling, spelling)
    return None


def meant_limit(name: str) -> str | None:
    """Return the limit that `name` is, or is a near miss of."""
    meant = meant_name(name, LIMITS)
    return meant if meant in LIMITS else None


def limit_named_in(text: str) -> str | None:
    """Return the limit that a line which is not NAME=value was meant to set."""
    for limit in sorted(LIMITS):
        if _letters(limit) in _letters(text):
            return limit
    return meant_limit(re.split(r"[\s:]", text)[0])


@lru_cache
def _spellings(known: frozenset[str]) -> dict[str, str]:
    return {_letters(name): name for name in (*known, *_SYNONYMS)}


def _is_part_of(name: str, word: str) -> bool:
    words = _words(name)
    parts = [*words, *map("".join, pairwise(words)), _letters(name)]
    return word in _letters(name) or bool(get_close_matches(word, parts, 1, _WORD_SIMILARITY))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.upper())


def _letters(name: str) -> str:
    return "".join(_words(name))
