import zipfile
from pathlib import Path

import pytest
from openpyxl.worksheet.hyperlink import Hyperlink
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from crawl_pipeline.editing.sheet import files, reader, workbook
from crawl_pipeline_tests.support.samples import page
from crawl_pipeline_tests.support.sheets import (
    DE,
    HEADER,
    TOPICS,
    US,
    approved,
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


def assert_remarks(remarks, *expected):
    assert [(remark.tab, remark.row) for remark in remarks] == [each[:2] for each in expected]
    for remark, (*_, words) in zip(remarks, expected, strict=True):
        assert words in remark.message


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
    assert_remarks(sheet.skipped_tabs, ("Old - US", None, "--tab"), ("DRAFT DE", None, "draft"))


def test_two_files_for_one_tab_are_refused():
    names = [write_csv(name, approved(A)) for name in ("L - US.csv", "L - US (1).csv")]
    sheet = read(*names, write_csv("Topics.csv", TOPICS))
    assert_remarks(sheet.errors, ("US", None, "L - US.csv has this tab too"))


def test_markets_can_be_added_and_changed():
    name = write_workbook({"US": approved(A), "NL": approved(A), "EN ROW": approved(B)})
    sheet = read(name, us="X", NL="Y", NLD="Z")
    assert sheet.pages() == [page(A, "X/science", "Y/science"), page(B, "NEW_TAB_EN_XE/science")]
    assert_remarks(sheet.warnings, (None, None, '"NLD", but no tab does (did you mean "NL"?)'))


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
    assert_remarks(errors, ("pages", 2, "no surface_id"), ("pages", 2, "no topic"))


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
    assert_remarks(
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
    assert_remarks(errors, ("US", 4, "no URL"), (None, None, 'no tab "Topics"'))


def test_doubtful_rows_are_warned_of():
    rows = [*approved("https://a.example/ news/world"), ["Science", B, "y"], ["Science", C, "y"]]
    sheet = read(write_csv("US.csv", [*rows, ["Science", C, "yes", "x"]]), write_workbook({}))
    assert_remarks(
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
    assert_remarks(read("US.csv").errors, ("US", None, "row 2 has a quote"))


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
    assert_remarks(read(name).errors, ("US", 2, "no saved result"))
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
    runs = f"<si><r><t>{B}</t></r><r><rPr><b/></rPr><t> (new)</t></r></si>"
    with zipfile.ZipFile(name) as source, zipfile.ZipFile("shared.xlsx", "w") as target:
        entry = f'<Override PartName="/xl/strings.xml" ContentType="{SHARED_STRINGS}"/>'
        for part in source.namelist():
            target.writestr(
                part, source.read(part).decode().replace("<Override", entry + "<Override", 1)
            )
        target.writestr("xl/strings.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{runs}</sst>')
    assert pages("shared.xlsx") == science(B)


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
    assert_remarks(sheet.warnings, ("US", None, "hidden, but was read"))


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
def test_the_size_and_trimmings_that_a_tab_declares_do_not_matter(old, new):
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
    assert_remarks(read("sheet.ods").errors, (None, None, "save the sheet as .xlsx"))


def test_a_damaged_tab_is_named_and_the_others_are_still_checked():
    name = write_workbook({"US": approved(A), "DE": approved("none")})
    rewrite_first_tab(name, "</sheetData>", "")
    assert_remarks(read(name).errors, ("US", None, "damaged"), ("DE", 2, "no URL"))


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (files, "MAX_FILE_BYTES"),
        (workbook, "MAX_UNPACKED_BYTES"),
        (workbook, "MAX_ROWS"),
        (reader, "MAX_ROWS"),
    ],
)
def test_input_past_a_limit_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    (error,) = read(write_workbook({"US": approved(A, B, C), "DE": approved(A)})).errors
    assert "than the limit of" in error.message
