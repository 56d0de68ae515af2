"""Which of the links in a fetch are new."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from zlib import crc32

# A page with more links is judged by those with the lowest fingerprints.
SAMPLE_SIZE = 400
REMEMBERED = 2 * SAMPLE_SIZE
ALL_LINKS = 2**64 - 1

# So many unknown links, and so large a part of the page, are a redesign rather than news.
_REDESIGN_LINKS = 10
_REDESIGN_SHARE = 0.9
_PARAMETER_BITS, _VALUE_BITS = 32, 24
# Fingerprints are stored, so they must not follow a library's normal form from release to release.
_LINK = re.compile(r"(?:https?://)?(?:www\.)?(?P<path>[^?;#]*).?(?P<parameters>.*)", re.DOTALL)
_NAMES = re.compile(r"(?:^|[?;#&])([^?;#&=]*)=")


def fingerprint(url: str) -> int:
    """From the high bits to the low: the path, its parameters' names, and all that follows it."""
    parts = _LINK.match(url.strip())
    assert parts is not None, "every group may be empty"
    path = crc32(parts["path"].rstrip("/").encode())
    if not (parameters := parts["parameters"]):
        return path << _PARAMETER_BITS
    names = crc32("&".join(_NAMES.findall(parameters)).encode()) >> _VALUE_BITS
    values = crc32(parameters.encode()) % (1 << _VALUE_BITS)
    return path << _PARAMETER_BITS | names << _VALUE_BITS | values


def _path(link: int) -> int:
    return link >> _PARAMETER_BITS


def sampled(links: set[int]) -> list[int]:
    return sorted(links)[:SAMPLE_SIZE]


@dataclass
class KnownLinks:
    """The links that a page has shown lately, with the most recent last."""

    links: dict[int, None] = field(default_factory=dict)
    # Where the last sample ended. A link beyond it may have been there unseen.
    seen_up_to: int = ALL_LINKS

    def take_in(self, shown: list[int]) -> float | None:
        """Remember a fetch's sample. Return how many links are new, or None if it cannot tell."""
        up_to = shown[-1] if len(shown) == SAMPLE_SIZE else ALL_LINKS
        links = self.links
        unknown = [link for link in shown if link not in links and link <= self.seen_up_to]
        new = self._count_new(unknown, shown) if unknown else 0
        if new and up_to < ALL_LINKS and len(set(map(_path, shown))) > SAMPLE_SIZE / 2:
            new *= ALL_LINKS / min(up_to, self.seen_up_to)
        self.seen_up_to = up_to
        for link in shown:
            links[link] = links.pop(link, None)
        self.keep_latest(REMEMBERED)
        return new

    def keep_latest(self, count: int) -> None:
        for link in list(islice(self.links, max(0, len(self.links) - count))):
            del self.links[link]

    def _count_new(self, unknown: list[int], shown: list[int]) -> float | None:
        new, unclear = len(unknown), 0
        if any(link % 2**_PARAMETER_BITS for link in unknown):
            by_path = Counter(map(_path, unknown))
            new = len(by_path.keys() - {link >> _PARAMETER_BITS for link in self.links})
            # A parameter names articles (?id=7) where links that differ only in its value stay.
            kept = Counter(link >> _VALUE_BITS for link in self.links.keys() & shown)
            new += sum(kept[link >> _VALUE_BITS] >= 2 for link in unknown)
            unclear = sum(count for count in by_path.values() if count >= _REDESIGN_LINKS)
        if max(new, unclear) >= max(_REDESIGN_LINKS, _REDESIGN_SHARE * len(shown)):
            return None
        return new
