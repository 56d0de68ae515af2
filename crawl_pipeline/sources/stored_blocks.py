"""Blocks that `block` keeps in the store. They act as those of the rules file do."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from crawl_pipeline.planning.addresses import address_of, bare_host, host_of, site_of
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.sources.rules_file import RulesError, block_rule
from crawl_pipeline.state.stops import Stop
from crawl_pipeline.support.clock import parse_time
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import printable

# An address has these unescaped, but a target is read as a URL again. A final /* is a wildcard.
_READ_AS_SYNTAX = re.compile(r"[#+\\ ]|\*(?!$)|(?<!/)\*")


def block_target(name: str) -> str:
    """Return the one spelling of a host or URL under which its block is kept."""
    rule = rule_for_target(name.strip())
    if rule.hosts:
        return min(rule.hosts)
    # People copy a site's address from the browser, and mean more than its home page.
    if address_of(name) == site_of(name) and (host := bare_host(host_of(name))):
        return host
    return _url_target(name)


def home_page_target(host: str) -> str:
    return _url_target(f"https://{host}/")


def _url_target(url: str) -> str:
    return "https://" + _READ_AS_SYNTAX.sub(lambda found: quote(found[0]), address_of(url))


def rule_for_target(target: str, until_ms: int | None = None) -> Rule:
    try:
        if "/" in target:
            return block_rule(target, [], [target], until_ms)
        return block_rule(target, [target], [], until_ms)
    except RulesError as error:
        raise SettingsError(str(error)) from None


def covered_by(target: str) -> Callable[[str], object]:
    """Return a function that is true for each URL that a block of this target would stop."""
    return rules_by_url((rule_for_target(target),))


def block_rules(blocks: Mapping[str, Stop]) -> tuple[Rule, ...]:
    return tuple(
        rule_for_target(target, parse_time(stop.until) if stop.until else None)
        for target, stop in blocks.items()
    )


def block_in_words(target: str, stop: Stop) -> str:
    end = stop.until or "`crawl-pipeline unblock`"
    return f"{printable(target)} was blocked{stop.details}, until {end}."
