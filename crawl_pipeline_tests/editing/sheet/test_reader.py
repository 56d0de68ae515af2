import zipfile
from pathlib import Path

import pytest
from openpyxl.worksheet.hyperlink import Hyperlink
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from crawl_pipeline.editing.sheet import files, reader, workbook, xlsx_archive
from crawl_pipeline_tests.support.samples import page
from crawl_pipeline_tests.support.sheets import (
    DE,
    FIRST_TAB,
    HEADER,
    TOPICS,
    US,
    approved,
    parts_of,
    rewrite_first_tab,
    write_csv,
    write_workbook,
)

A, B, C = (f"https://{host}.example/news" for host in "abc")


def read(*names, **markets):
    return reader.read_sheet(list(map(Path, names)), markets)


def pages(*names, **markets):
    sheet = read(*names, **markets)
    assert sheet.errors == []
    return sheet.pages()


def science(*urls):
    return [page(url, f"{US}/science") for url in urls]


def assert_notices(notices, *expected):
    assert [(notice.tab, notice.row) for notice in notices] == [each[:2] for each in expected]
    for notice, (*_, words) in zip(notices, expected, strict=True):
        assert words in notice.message


def test_rows_merge_into_sorted_pages():
    z, upper = "http://www.z.example/", "https://b.example/Sport"
    us = [*approved(z, upper, B, B), ["food & drink", B, "Yes"], ["Science", C, "no"]]
    assert pages(write_workbook({"US": us, "DE": approved(B)})) == [
        page(B, f"{DE}/science", f"{US}/food", f"{US}/science"),
        *science(upper, z),
    ]


def test_accents_are_the_same_however_they_are_stored():
    name = write_workbook({"US": approved(f"{A}/cafe\u0301", f"{A}/café")})
    assert pages(name) == science(f"{A}/café")


def test_the_order_of_rows_does_not_change_the_list():
    twins = ["https://a.example", "http://a.example", "https://www.a.example", "https://A.example"]
    forward, backward = (pages(write_workbook({"US": approved(*twins[::n])})) for n in (1, -1))
    assert forward == backward
    assert len(forward) == 4


MESSY = [
    ["Publishers; checked weekly, see https://wiki.example/how"],
    [],
    ["Notes", " APPROVED", "section\xa0url ", "topic"],
    ["a, b; c", True, f"\xa0{A}\u200b ", " SCIENCE\xa0"],
    ["", "", "", ""],
    ["", False, C, "Unknown"],
    ["Notes", "Approved", "Section URL", "Topic"],
    ["two\nlines", "yes ", f"{B} (paywall)", "science"],
]


def test_a_messy_workbook_gives_the_clean_list():
    sheet = read(write_workbook({" us": MESSY}))
    assert (sheet.pages(), sheet.errors, sheet.warnings) == (science(A, B), [], [])


@pytest.mark.parametrize(
    "saved_as",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig"},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"lineterminator": "\r", "quoting": 1},
    ],
)
def test_messy_csv_files_give_the_clean_list(saved_as):
    names = write_csv("US.csv", MESSY, **saved_as), write_csv("Topics.csv", TOPICS, **saved_as)
    assert pages(*names) == science(A, B)


@pytest.mark.parametrize(
    "name",
    ["US.csv", "us.CSV", "List - US.csv", "A - B - US.csv", "List - US (1).csv", "US(2).csv"],
)
def test_a_csv_file_is_known_by_the_end_of_its_name(name):
    assert pages(write_csv(name, approved(A)), write_csv("Topics.csv", TOPICS)) == science(A)


def test_the_title_of_the_topics_file_tells_a_title_from_a_tab():
    tabs = {"Topics": TOPICS, "US": approved(A), "Old - US": approved(B), "DRAFT DE": approved(C)}
    sheet = read(*(write_csv(f"A - B - {tab}.csv", rows) for tab, rows in tabs.items()))
    assert sheet.pages() == science(A)
    assert_notices(sheet.skipped_tabs, ("Old - US", None, "--tab"), ("DRAFT DE", None, "draft"))


def test_two_files_for_one_tab_are_refused():
    names = [write_csv(name, approved(A)) for name in ("L - US.csv", "L - US (1).csv")]
    sheet = read(*names, write_csv("Topics.csv", TOPICS))
    assert_notices(sheet.errors, ("US", None, "L - US.csv has this tab too"))


def test_markets_can_be_added_and_changed():
    name = write_workbook({"US": approved(A), "NL": approved(A), "EN ROW": approved(B)})
    sheet = read(name, us="X", NL="Y", NLD="Z")
    assert sheet.pages() == [page(A, "X/science", "Y/science"), page(B, "NEW_TAB_EN_XE/science")]
    assert_notices(sheet.warnings, (None, None, '"NLD", but no tab does (did you mean "NL"?)'))


@pytest.mark.parametrize("name", ["pages.csv", "US.csv", "topics.csv", "pages.xlsx"])
def test_a_plain_table_needs_no_approval_and_no_topics_tab(name):
    rows = [["Our pages"], ["Topic", "URL", "Surface ID"], ["Tech", A, "web"], [], [7, A, "app"]]
    if name.endswith(".csv"):
        write_csv(name, rows)
    else:
        write_workbook({"Sheet1": rows, "Topics": None}, name=name)
    assert pages(name) == [page(A, "app/7", "web/Tech")]


def test_a_plain_table_has_its_faults_and_its_approvals_too():
    rows = [["url", "surface_id", "topic", "approved"], [A, "", "", "yes"], ["", "s", "t", "no"]]
    errors = read(write_csv("pages.csv", rows)).errors
    assert_notices(errors, ("pages", 2, "no surface_id"), ("pages", 2, "no topic"))


def test_other_tabs_and_empty_markets_are_no_error():
    plain = [["url", "surface_id", "topic"], [B, "s", "t"]]
    tabs = {"US": approved(A), "DRAFT DE": approved(B), "Export": plain, "UK": [HEADER]}
    sheet = read(write_workbook(tabs | {"FR": [], "IT": [["Coming soon"]]}))
    assert (sheet.pages(), sheet.errors) == (science(A), [])
    assert [skipped.tab for skipped in sheet.skipped_tabs] == ["DRAFT DE", "Export", "FR", "IT"]


def test_every_fault_is_reported_by_tab_and_row():
    tabs = {
        "US": [[], *approved("soon", f"{A} {B}"), ["Sceince", None, True], [None, A, "yes"]],
        "DE": [["Topic", "Link", "Approved"], ["Science", A, "yes"]],
        "FR": approved(A)[1:],
        "IT": [[*HEADER, "approved"]],
        "Topics": [*TOPICS, ["SCIENCE", "physics"]],
    }
    Path("old.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    assert_notices(
        read("old.xls", write_workbook(tabs)).errors,
        (None, None, "save the sheet as .xlsx"),
        ("Topics", 4, 'maps to both "science" and "physics"'),
        ("US", 3, 'no URL in "soon"'),
        ("US", 4, "two URLs"),
        ("US", 5, "no URL"),
        ("US", 5, 'did you mean "science"?'),
        ("US", 6, "no topic"),
        ("DE", None, 'lacks the column "Section URL"'),
        ("FR", None, "no row is a header"),
        ("IT", None, 'repeats the column "Approved"'),
    )


def test_a_missing_topics_tab_is_one_error():
    errors = read(write_csv("US.csv", approved(A, B, "none"))).errors
    assert_notices(errors, ("US", 4, "no URL"), (None, None, 'no tab "Topics"'))


def test_suspicious_rows_are_warned_of():
    rows = [*approved("https://a.example/ news/world"), ["Science", B, "y"], ["Science", C, "y"]]
    sheet = read(write_csv("US.csv", [*rows, ["Science", C, "yes", "x"]]), write_workbook({}))
    assert_notices(
        sheet.warnings,
        ("US", 2, "only up to the space"),
        ("US", 5, "more cells than the header"),
        ("US", 3, 'with 1 more row: Approved is "y"'),
    )


def test_rows_that_were_sorted_above_the_header_still_count():
    rows = [["Approved means", None, "yes"], ["Science", A, "yes"], *approved(B)]
    assert pages(write_workbook({"US": rows})) == science(A, B)


def test_a_stray_quote_cannot_swallow_rows():
    Path("US.csv").write_text(f'Topic,Section URL,Approved\nScience,{A},"no\nScience,{B},yes\n')
    assert_notices(read("US.csv").errors, ("US", None, "row 2 has a quote"))


def test_links_are_followed_with_their_fragment():
    def link(book):
        book["US"]["B2"].hyperlink = A
        book["US"]["B3"].hyperlink = Hyperlink("B3", location="top", target=B)
        book["US"]["B4"].hyperlink = Hyperlink("B4", location="Topics!A1")

    name = write_workbook({"US": approved("News", "More news", C)}, link)
    assert pages(name) == science(A, f"{B}#top", C)


@pytest.mark.parametrize("has_result", [False, True])
@pytest.mark.parametrize("target", [f'"{A}"', "$D$2"])
def test_a_hyperlink_formula_gives_its_target(target, has_result):
    name = write_workbook({"US": [HEADER, ["Science", f'=HYPERLINK({target},"News")', "yes", A]]})
    if has_result:
        rewrite_first_tab(name, '<c r="B2">', '<c r="B2" t="str">')
        rewrite_first_tab(name, "<v/>", "<v>News</v>")
    assert pages(name) == science(A)


def test_any_other_formula_needs_its_saved_result():
    name = write_workbook({"US": [HEADER, ["Science", A, '=IF(D2,"yes","")']]})
    assert_notices(read(name).errors, ("US", 2, "no saved result"))
    rewrite_first_tab(name, '<c r="C2">', '<c r="C2" t="str">')
    assert pages(name) == []
    rewrite_first_tab(name, "<v/>", "<v>yes</v>")
    assert pages(name) == science(A)


def test_shared_and_formatted_text_is_read_as_excel_and_google_save_it():
    rewrite_first_tab(
        name := write_workbook({"US": approved(A)}),
        f't="inlineStr"><is><t>{A}</t></is>',
        't="s"><v>0</v>',
    )
    runs = f"<si><r><t>{B}</t></r><r><rPr><b/></rPr><t> (new)</t></r>"
    runs += f"<rPh><t> {C}</t></rPh></si>"
    entry = f'<Relationship Id="s" Type="{REL_NS}/sharedStrings" Target="strings.xml"/>'
    with parts_of(name) as parts:
        parts["xl/strings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{runs}</sst>'
        links = "xl/_rels/workbook.xml.rels"
        parts[links] = parts[links].replace("</Relationships>", f"{entry}</Relationships>")
    assert pages(name) == science(B)


def test_a_merged_cell_counts_for_each_of_its_rows():
    rows = [*approved(A), [None, B], [], [None, C]]
    name = write_workbook({"US": rows}, lambda book: book["US"].merge_cells("A2:A5"))
    rewrite_first_tab(name, "</mergeCells>", '<mergeCell ref="C2:XFD1048576"/></mergeCells>')
    assert pages(name) == science(A, B, C)


def test_hidden_rows_and_tabs_are_read():
    def hide(book):
        book["US"].row_dimensions[2].hidden = True
        book["US"].sheet_state = "hidden"

    sheet = read(write_workbook({"US": approved(A)}, hide))
    assert sheet.pages() == science(A)
    assert_notices(sheet.warnings, ("US", None, "hidden, but was read"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('ref="A1:C3"', 'ref="A1"'),
        ('ref="A1:C3"', 'ref="A1:XFD1048576"'),
        ("</sheetData>", '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'),
        (
            "</sheetData>",
            '</sheetData><dataValidations><dataValidation type="x"/></dataValidations>',
        ),
    ],
)
def test_the_size_and_extras_that_a_tab_declares_do_not_matter(old, new):
    rewrite_first_tab(name := write_workbook({"US": approved(A, f"{B}_x000D_\n")}), old, new)
    assert pages(name) == science(A, B)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("sheet.xlsx", b"<html>Sign in</html>", "not an ordinary .xlsx"),
        ("sheet.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("US.csv", "Topic,Café".encode("cp1252"), "save the file as UTF-8"),
        ("US.csv", "Topic".encode("utf-16-le"), "not text"),
    ],
)
def test_another_kind_of_file_is_named(name, content, words):
    Path(name).write_bytes(content)
    (error,) = read(name).errors
    assert (error.file, words in error.message) == (name, True)


def test_an_ods_file_is_refused_with_what_to_do():
    with zipfile.ZipFile("sheet.ods", "w") as archive:
        archive.writestr("content.xml", "<document/>")
    assert_notices(read("sheet.ods").errors, (None, None, "save the sheet as .xlsx"))


def test_a_damaged_tab_is_named_and_the_others_are_still_checked():
    name = write_workbook({"US": approved(A), "DE": approved("none")})
    rewrite_first_tab(name, "</sheetData>", "")
    assert_notices(read(name).errors, ("US", None, "damaged"), ("DE", 2, "no URL"))


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (files, "MAX_FILE_BYTES"),
        (xlsx_archive, "MAX_UNPACKED_BYTES"),
        (xlsx_archive, "MAX_XML_ELEMENTS"),
        (workbook, "MAX_ROWS"),
        (workbook, "MAX_COLUMNS"),
        (workbook, "MAX_TABS"),
        (workbook, "MAX_CHARACTERS"),
        (reader, "MAX_ROWS"),
    ],
)
def test_input_past_a_limit_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    (error,) = read(write_workbook({"US": approved(A, B, C), "DE": approved(A)})).errors
    assert "than the limit of" in error.message


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        (lambda: f"<row>{'<c/>' * 5_000_000}</row></sheetData>", "5,000,000 XML elements"),
        (lambda: '<row r="9">' + '<c s="1"/>' * 20_000 + "</row></sheetData>", "16,384 columns"),
        (
            lambda: (
                "<row><c><v>1</v></c></row>" * 2_000
                + "</sheetData>"
                + '<mergeCell ref="A2:A9999"/>' * 1_000
            ),
            "1,000,000 merged or linked cells",
        ),
    ],
)
def test_a_small_file_that_stands_for_millions_of_cells_is_refused(xml, words):
    rewrite_first_tab(name := write_workbook({"US": approved(A)}), "</sheetData>", xml())
    assert_notices(read(name).errors, ("US", None, words))


def test_overlapping_links_count_towards_the_limit():
    def link(book):
        book["US"]["B2"].hyperlink = A

    name = write_workbook({"US": approved(*[A] * 100)}, link)
    rewrite_first_tab(name, 'ref="B2"', 'ref="A1:XFD1048576"')
    assert_notices(read(name).errors, ("US", None, "merged or linked cells"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_not_expanded(encoding):
    with parts_of(name := write_workbook({"US": approved(A)})) as parts:
        parts[FIRST_TAB] = f'<!DOCTYPE w [<!ENTITY a "b">]>{parts[FIRST_TAB]}'.encode(encoding)
    assert_notices(read(name).errors, ("US", None, "has a DOCTYPE"))


@pytest.mark.parametrize(
    ("row", "max_elements"),
    [
        # The usual forms are not even parsed.
        ('<row r="{0}" spans="1:3"><c r="A{0}" s="1"/><c r="B{0}" s="1"/></row>', 500),
        ('<row ht="20" r="{0}"/>', 500),
        ('\n<row r="{0}">\n  <c r="A{0}" s="1"></c>\n</row>', 500),
        ('<row r="{0}"><c r="A{0}" s="1"><v/></c></row>', 10_000),
        ('<row><c s="1"/></row>', 10_000),
    ],
)
def test_formatted_empty_rows_do_not_count(monkeypatch, row, max_elements):
    monkeypatch.setattr(workbook, "MAX_ROWS", 10)
    monkeypatch.setattr(xlsx_archive, "MAX_XML_ELEMENTS", max_elements)
    empty = "".join(map(row.format, range(3, 2_000)))
    rewrite_first_tab(name := write_workbook({"US": approved(A)}), "</sheetD", f"{empty}</sheetD")
    assert pages(name) == science(A)


def test_a_skipped_tab_does_not_count(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 10)
    monkeypatch.setattr(xlsx_archive, "MAX_UNPACKED_BYTES", 10_000)
    assert pages(write_workbook({"US": approved(A), "Notes": [["note"]] * 500})) == science(A)


def test_rows_and_cells_with_no_address_follow_the_one_before():
    rows = '<row r="7"/><row><c/><c t="str"><v>soon</v></c><c t="b"><v>1</v></c></row></sheetData>'
    rewrite_first_tab(name := write_workbook({"US": approved(A)}), "</sheetData>", rows)
    assert_notices(read(name).errors, ("US", 8, 'no URL in "soon"'), ("US", 8, "no topic"))


def test_a_hyperlink_formula_that_was_filled_down_follows_its_own_row():
    rows = [HEADER, ["Science", '=HYPERLINK($D2,"x")', "yes", A], ["Science", "=1", "yes", B]]
    rewrite_first_tab(name := write_workbook({"US": rows}), "<f>1</f>", '<f t="shared" si="0"/>')
    rewrite_first_tab(name, "<f>", '<f t="shared" ref="B2:B3" si="0">')
    assert pages(name) == science(A, B)


def strict(text):
    text = text.replace(SHEET_MAIN_NS, "http://purl.oclc.org/ooxml/spreadsheetml/main")
    return text.replace(REL_NS, "http://purl.oclc.org/ooxml/officeDocument/relationships")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "change",
    [
        lambda part, xml: (part, strict(xml)),
        lambda part, xml: (part.replace("xl/", ""), xml.replace("xl/", "")),
        lambda part, xml: (part.replace("/", "\\"), xml),
        lambda part, xml: (part.title(), xml),
        lambda part, xml: (part.replace("workbook", "workbook2"), xml),
    ],
    ids=["strict", "at the root", "backslashes", "letter case", "numbered"],
)
def test_a_workbook_is_read_however_its_parts_are_stored(change):
    def link(book):
        book["US"]["B2"].hyperlink = A

    with parts_of(name := write_workbook({"US": approved("News", B)}, link)) as parts:
        parts.update([change(part, parts.pop(part)) for part in list(parts)])
    assert pages(name) == science(A, B)


def test_shared_text_may_be_missing_if_no_cell_uses_it():
    entry = f'<Relationship Id="s" Type="{REL_NS}/sharedStrings" Target="absent.xml"/>'
    with parts_of(name := write_workbook({"US": approved(A)})) as parts:
        links = "xl/_rels/workbook.xml.rels"
        parts[links] = parts[links].replace("</Relationships>", f"{entry}</Relationships>")
    assert pages(name) == science(A)


def test_a_missing_part_is_named():
    with parts_of(name := write_workbook({"US": approved(A)})) as parts:
        del parts[FIRST_TAB]
    assert_notices(read(name).errors, ("US", None, f"{FIRST_TAB} is missing"))


@pytest.mark.parametrize("as_csv", [False, True])
def test_a_formula_error_in_a_column_that_is_used_is_an_error(as_csv):
    tabs = {
        "Topics": [*TOPICS, ["Art", "#NAME?"], ["#REF!", "sport"]],
        "US": [
            *approved("#VALUE!"),
            ["#N/A", A, "yes"],
            ["Science", A, "#DIV/0!"],
            ["#N/A", "#N/A", "no"],
            ["Art", A, "yes"],
        ],
        "DE": [["url", "surface_id", "topic", "notes"], [A, "#NUM!", "#NULL!", "#SPILL!"]],
    }
    names = (
        [write_csv(f"{t}.csv", r) for t, r in tabs.items()] if as_csv else [write_workbook(tabs)]
    )
    assert_notices(
        read(*names).errors,
        ("Topics", 4, 'formula error "#NAME?"'),
        ("Topics", 5, 'formula error "#REF!"'),
        ("US", 2, 'formula error "#VALUE!"'),
        ("US", 3, 'formula error "#N/A"'),
        ("US", 4, 'formula error "#DIV/0!"'),
        ("DE", 2, 'formula error "#NUM!"'),
        ("DE", 2, 'formula error "#NULL!"'),
    )


@pytest.mark.parametrize(
    "text",
    [
        *("#ERROR!", "#WERT!", "#NV", "#¿NOMBRE?", "#ÜBERLAUF!", "#N/D!", "#N/D", "Err:502"),
        *("#I/T", "#DĚLENÍ_NULOU!", "#ЗНАЧ!", "#ИМЯ?"),
    ],
)
def test_formula_errors_of_other_programs_and_languages_are_errors_too(text):
    errors = read(write_csv("pages.csv", [["url", "surface_id", "topic"], [A, "s", text]])).errors
    assert_notices(errors, ("pages", 2, "formula error"))


@pytest.mark.parametrize("text", ["#metoo", "#BLM", "#1", "C#", "#Why?"])
def test_a_hashtag_is_not_a_formula_error(text):
    name = write_csv("pages.csv", [["url", "surface_id", "topic"], [A, "s", text]])
    assert pages(name) == [page(A, f"s/{text}")]
