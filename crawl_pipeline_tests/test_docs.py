import re
import tomllib

import pytest

from crawl_pipeline_tests.support.samples import PROJECT_ROOT

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"(?m)^## (.*)", (PROJECT_ROOT / "CHANGELOG.md").read_text())[1] == version


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []
