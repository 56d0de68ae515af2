"""Find which of the links in a fetch are new. A link is held as a 64-bit fingerprint."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from zlib import crc32

# A page with more links is judged by those with the lowest fingerprints.
SAMPLE_SIZE = 400
MAX_KNOWN_LINKS = 2 * SAMPLE_SIZE
_MAX_FINGERPRINT = 2**64 - 1

# A fetch with at least this many new links, and this share of the page, is a redesign and not news.
_REDESIGN_LINKS = 10
_REDESIGN_SHARE = 0.9
# This many changed links with one path may be a list of articles, as in `topic?t=7&sid=...`.
_MIN_LINKS_IN_A_LIST = 3
_PARAMETER_BITS, _VALUE_BITS = 32, 24
# Fingerprints are stored, so we parse URLs here: a library's normal form may change with a release.
_LINK = re.compile(r"(?:https?://)?(?:www\.)?(?P<path>[^?;#]*).?(?P<parameters>.*)", re.DOTALL)
_NAMES = re.compile(r"(?:^|[?;#&])([^?;#&=]*)=")


def fingerprint(url: str) -> int:
    """Join three hashes: of the path (32 bits), the parameter names (8) and the parameters (24)."""
    parts = _LINK.match(url.strip())
    assert parts is not None, "every group may be empty"
    path = crc32(parts["path"].rstrip("/").encode())
    if not (parameters := parts["parameters"]):
        return path << _PARAMETER_BITS
    names = crc32("&".join(_NAMES.findall(parameters)).encode()) >> _VALUE_BITS
    values = crc32(parameters.encode()) % (1 << _VALUE_BITS)
    return path << _PARAMETER_BITS | names << _VALUE_BITS | values


def without_parameters(link: int) -> int:
    return link >> _PARAMETER_BITS << _PARAMETER_BITS


def sampled(links: set[int]) -> list[int]:
    return sorted(links)[:SAMPLE_SIZE]


class NewLinks(NamedTuple):
    # An estimate of the new links on the whole page. It is None after a redesign, when nearly all
    # the links changed and new articles cannot be counted.
    total: float | None
    # The new links in the sample. Each keeps its parameters only if they identify the article.
    links: list[int]
    # Several links with one path all changed their parameters, so new ones cannot be picked out.
    may_hide_articles: bool = False


@dataclass
class KnownLinks:
    """The links that a page has shown lately, with the most recent last."""

    links: dict[int, None] = field(default_factory=dict)
    # The highest fingerprint in the last sample. A higher one may have been on the page unseen.
    seen_up_to: int = _MAX_FINGERPRINT

    def update(self, shown: list[int]) -> NewLinks:
        """Remember a fetch's sample of links, and return those that are new."""
        up_to = shown[-1] if len(shown) == SAMPLE_SIZE else _MAX_FINGERPRINT
        links = self.links
        unknown = [link for link in shown if link not in links and link <= self.seen_up_to]
        new = self._find_new(unknown, shown)
        # Scale a sample up to the whole page. That needs many paths, to spread the fingerprints.
        is_sample = up_to < _MAX_FINGERPRINT
        if new.total and is_sample and len(set(map(without_parameters, shown))) > SAMPLE_SIZE / 2:
            new = new._replace(total=new.total * _MAX_FINGERPRINT / min(up_to, self.seen_up_to))
        self.seen_up_to = up_to
        for link in shown:
            # Move it to the end, as the most recent.
            links[link] = links.pop(link, None)
        self.keep_latest(MAX_KNOWN_LINKS)
        return new

    def keep_latest(self, count: int) -> None:
        for link in list(islice(self.links, max(0, len(self.links) - count))):
            del self.links[link]

    def _find_new(self, unknown: list[int], shown: list[int]) -> NewLinks:
        new, turned_over, may_hide_articles = unknown, 0, False
        if any(link != without_parameters(link) for link in unknown):
            # Parameters identify articles (?id=7) if two links with the same path and names stayed.
            stayed = Counter(link >> _VALUE_BITS for link in self.links.keys() & shown)
            new = [link for link in unknown if stayed[link >> _VALUE_BITS] >= 2]
            # Any other link is new only if its path is.
            by_path = Counter(map(without_parameters, set(unknown).difference(new)))
            new = sorted([*new, *by_path.keys() - map(without_parameters, self.links)])
            turned_over = sum(count for count in by_path.values() if count >= _REDESIGN_LINKS)
            may_hide_articles = max(by_path.values(), default=0) >= _MIN_LINKS_IN_A_LIST
        if max(len(new), turned_over) >= max(_REDESIGN_LINKS, _REDESIGN_SHARE * len(shown)):
            return NewLinks(None, [])
        return NewLinks(len(new), new, may_hide_articles)
