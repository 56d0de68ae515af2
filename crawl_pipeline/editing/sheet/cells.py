"""Parses the cells that editors type: a URL with notes beside it, and an approval."""

import re

from crawl_pipeline.contracts.publisher_list import MAX_URL_CHARACTERS
from crawl_pipeline.editing.sheet.tabs import Cell, folded, tidy
from crawl_pipeline.planning.addresses import address_of, is_valid_host, parts_of
from crawl_pipeline.support.wording import counted, quoted

# A checkbox is saved in CSV as TRUE or FALSE, in the language of the spreadsheet.
_YES = {"yes", "true", "wahr", "vrai", "vero", "verdadero", "prawda", "waar", *"☑✅✓✔☒"}
_NO = {"", "no", "false", "falsch", "faux", "falso", "fałsz", "onwaar", *"☐❌✗✘"}

# In CSV, a formula's error is written in the language of the spreadsheet, for example #VALUE!,
# #WERT!, #¿NOMBRE?, #N/A, #NV or Err:502.
_FORMULA_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/. ]+[!?]|#\w/\w|#NV|#GETTING_DATA|Err:\d{3}")
_HYPERLINK = re.compile(r'=\s*HYPERLINK\s*\(\s*"((?:[^"]|"")*+)"\s*[,;)]', re.IGNORECASE)
# A second http:// or https:// starts a new URL, with two exceptions. It may be the value of a query
# parameter, or it may follow the date in the URL of a web archive.
_URL = re.compile(
    r"""(?: https?:// | (?<![^\s(\[,;]) www\. )
        (?: (?<=[=?]) https?:// | (?<=\d{4}/) https?:// | (?!https?://) [^\s<>"“”„«»] )++""",
    re.IGNORECASE | re.VERBOSE,
)
_BRACKET = re.compile(r"[][(){}]")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class CellError(Exception):
    """The text says what is wrong with a cell, without naming its place."""


def approval(text: str) -> bool | None:
    """Return None for a word that is neither a yes nor a no."""
    word = folded(text)
    if word in _YES:
        return True
    return False if word in _NO else None


def check_formula(text: str) -> str:
    """Return the text, unless it is a formula's error or a formula with no saved result."""
    # A formula's error is in capitals, which tells it apart from a hashtag such as #Why?
    if _FORMULA_ERROR.fullmatch(text) and (text.isupper() or text.startswith("Err:")):
        raise CellError(f"a cell shows the formula error {quoted(text)}; fix the formula")
    if text.startswith("="):
        raise CellError(
            f"the formula {quoted(text)} has no saved result; "
            "open the file in a spreadsheet program and save it again"
        )
    return text


def formula_link(formula: str) -> str:
    """Return the target of =HYPERLINK("target", ...), or an empty string for any other formula."""
    match = _HYPERLINK.match(formula)
    return tidy(match[1].replace('""', '"')) if match else ""


def has_url(cell: Cell) -> bool:
    return bool(_URL.search(f"{cell.text} {cell.link}"))


def url_in(cell: Cell) -> str:
    """Return the one URL that a cell shows or links to, exactly as it is spelt there."""
    if link := formula_link(cell.text):
        cell = Cell("", link)
    elif cell.text.endswith(("…", "...")) and cell.link.startswith(cell.text.rstrip("….")):
        # The text is a shortened form of the link.
        cell = Cell("", cell.link)
    elif cell.link and re.search(r"\s[(\[]", cell.text) and _is_same(cell.text, cell.link):
        # The spreadsheet turned the whole text into a link, including the note.
        cell = Cell(cell.text)
    # A formula with no saved result is acceptable if its link is known.
    is_link_formula = cell.link and cell.text.startswith("=")
    found = _urls_in(cell.text if is_link_formula else check_formula(cell.text))
    if _URL.match(cell.link) and not any(_is_same(url, cell.link) for url in _with_scheme(found)):
        if len(_with_scheme(found)) == 1:
            raise CellError(
                f"two URLs: the cell shows {quoted(_with_scheme(found)[0])} "
                f"but links to {quoted(cell.link)}; make them agree, or remove the link"
            )
        # Text with no scheme, such as www.example.com, is a label for the link.
        found = [*_with_scheme(found), cell.link]
    urls = _with_scheme(found)
    if not urls:
        seen = f" in {quoted(cell.text)}" if cell.text else ""
        raise CellError(f"no URL{seen}; it must start with https:// or http://")
    others = [u for u in found if u != urls[0] and (u in urls or not _is_same(u, urls[0]))]
    if others:
        raise CellError(
            f"{'two URLs' if len(others) == 1 else counted(len(others) + 1, 'URL')}, "
            f"{quoted(urls[0])} and {quoted(others[0])}; give each a row of its own"
        )
    if len(urls[0]) > MAX_URL_CHARACTERS:
        raise CellError(f"the URL is longer than the limit of {MAX_URL_CHARACTERS:,} characters")
    parts = parts_of(urls[0])
    if not is_valid_host(parts["host"]) or not re.fullmatch(r"(:\d*)?", parts["port"]):
        raise CellError(f"the URL in {quoted(cell.text or cell.link)} has no valid host and port")
    return urls[0]


def may_be_truncated(cell: Cell, url: str) -> bool:
    """Whether the text after the URL looks like more of the URL, split off by a stray space."""
    return bool(
        re.match(r"[ \xa0]+(?:[?#&/.]?\w+[-./=]\w|\w+/|[?#&/]\w)", cell.text.partition(url)[2])
    )


def _is_same(url: str, other: str) -> bool:
    full = url if "://" in url else f"https://{url}"
    return full == other or address_of(full) == address_of(other)


def _with_scheme(urls: list[str]) -> list[str]:
    return [url for url in urls if url.lower().startswith("http")]


def _urls_in(text: str) -> list[str]:
    urls = []
    for match in _URL.finditer(text):
        url = _without_outer_brackets(match)
        # A final full stop is punctuation only if the cell has other text too.
        urls.append(url.rstrip(",;") if url == text else url.rstrip(",;:.!'\u2019|"))
    return list(dict.fromkeys(urls))


def _without_outer_brackets(match: re.Match[str]) -> str:
    """Return the URL without brackets that belong to the text around it.

    The URL ends at a bracket that closes one opened before the URL, as in `(see
    https://a.example/b)`. It also ends at a bracket that is closed only after it, as in
    `https://a.example/b(a note)`.
    """
    url, text = match[0], match.string
    first = _BRACKET.search(text)
    follows_a_bracket = first and first.start() < match.start()
    opened: list[re.Match[str]] = []
    for bracket in _BRACKET.finditer(url):
        if bracket[0] in _CLOSING:
            opened.append(bracket)
        elif opened:
            opened.pop()
        elif follows_a_bracket or bracket.end() == len(url):
            return url[: bracket.start()]
    if opened and text.find(_CLOSING[opened[0][0]], match.end()) >= 0:
        return url[: opened[0].start()]
    return url
