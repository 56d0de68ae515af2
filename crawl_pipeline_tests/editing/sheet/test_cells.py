import pytest

from crawl_pipeline.editing.sheet.cells import CellError, approval, url_in
from crawl_pipeline.editing.sheet.tabs import Cell

URL = "https://a.example/news"


@pytest.mark.parametrize(
    "text",
    [
        "{} (paywall)",
        "{}(only on weekdays)",
        "{}\nchecked in May",
        "{}\xa0- good",
        "{}, but slow",
        "{};",
        "see {}.",
        "new ({})",
        "[news]({})",
        "[{0}]({0})",
        "<{}>",
        "“{}”",
        "'{}'",
        "{0} {0}",
        "https://{}",
        '=HYPERLINK("{}","News")',
        '=hyperlink( "{}" ; "News")',
    ],
)
def test_what_stands_round_a_url_is_left_out(text):
    assert url_in(Cell(text.format(URL))) == URL


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/wiki/Mercury_(planet)",
        "https://a.example/?tag[]=a&tag[]=(b)",
        "https://[2001:db8::1]:8443/news",
        "https://a.example/news/0,1518,7.html",
        "https://a.example/Ressort/!p4637/#top",
        "https://a.example/l'été?genre=",
        "https://a.example/go?to=https://www.b.example/",
        "https://archive.example/web/2026/https://b.example/",
        "HTTP://user:secret@A.example/News",
    ],
)
@pytest.mark.parametrize("text", ["{}", "{} (a note)", "({})"])
def test_a_url_is_kept_exactly(url, text):
    assert url_in(Cell(text.format(url))) == url


def test_a_full_stop_is_part_of_a_url_that_stands_alone():
    assert url_in(Cell("https://a.example/D.C.")) == "https://a.example/D.C."


@pytest.mark.parametrize("url", ["https://a.example/a)b/news", "https://me:12]3@a.example/"])
@pytest.mark.parametrize("text", ["{}", "{} (a note)"])
def test_a_closing_bracket_that_nothing_opened_does_not_cut_a_url(url, text):
    assert url_in(Cell(text.format(url))) == url


@pytest.mark.parametrize(
    "label",
    ["News", "a.example", "www.a.example/news", "https://a.example/ne…", "https://a.exa...", ""],
)
def test_a_link_behind_a_label_is_the_url(label):
    assert url_in(Cell(label, URL)) == URL


@pytest.mark.parametrize("space", [" ", "%20"])
def test_a_note_is_left_out_though_the_link_holds_it_too(space):
    assert url_in(Cell(f"{URL} (paywall)", f"{URL}{space}(paywall)")) == URL


def test_the_spelling_shown_wins_over_that_of_its_link():
    assert url_in(Cell(f"{URL} (ok)", "http://a.example/news/")) == URL


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (Cell(), "no URL"),
        (Cell("a.example/news"), "must start with https://"),
        (Cell("www.a.example/news"), "must start with https://"),
        (Cell("ask the desk", "mailto:desk@a.example"), "no URL"),
        (Cell("https:///"), "no valid host"),
        (Cell("https://..."), "no valid host"),
        (Cell("https://me:two words@a.example/"), r"me:\*\*\*@a.example/. has no valid"),
        (Cell(f"{URL} https://b.example"), "two URLs"),
        (Cell(f"{URL},https://b.example"), "two URLs"),
        (Cell(f"{URL}/https://b.example"), "two URLs"),
        (Cell(f"{URL} or www.b.example"), "two URLs"),
        (Cell(URL, "https://b.example"), "but links to"),
        (Cell(f"{URL}…", "https://b.example"), "but links to"),
        (Cell(f"{URL} today", f"{URL}%20today"), "but links to"),
        (Cell('=HYPERLINK("https://a.example/"&B2,"News")'), "no saved result"),
        (Cell(URL + "x" * 9_000), "limit of 8,192"),
    ],
)
def test_a_cell_without_exactly_one_url_is_a_fault(cell, words):
    with pytest.raises(CellError, match=words):
        url_in(cell)


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        (["yes", " YES\xa0", "TRUE", "WAHR", "VRAI", "VERO", "PRAWDA", "☑\ufe0f", "✓"], True),
        (["", "No", "FALSE", "FALSCH", "FAŁSZ", "☐"], False),
        (["y", "yes?", "ja", "1", "pending", "#REF!"], None),
    ],
)
def test_only_yes_and_a_ticked_box_approve(words, meaning):
    assert {approval(word) for word in words} == {meaning}
