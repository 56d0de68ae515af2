import io
from itertools import chain, islice, repeat

import pytest

from crawl_pipeline.support.csv_table import CsvRow, column_key, read_rows
from crawl_pipeline.support.text_file import UnreadableFileError

COLUMNS = ("url", "source_url")


def rows_of(text):
    return list(read_rows(io.StringIO(text, newline=""), COLUMNS))


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_the_delimiter_is_the_one_that_finds_the_header(delimiter):
    rows = rows_of(f'A title, with; all|kinds\n"URL"{delimiter} Source URL\na{delimiter}b\n')

    assert list(map(column_key, rows[1].cells)) == list(map(column_key, COLUMNS))
    assert rows[2].cells == ["a", "b"]


def test_rows_keep_their_row_and_line_numbers():
    assert rows_of(";\n" * 30_000 + 'url;source_url\n"a\nb";c\n\nd;e') == [
        CsvRow(30_001, 30_001, ["url", "source_url"]),
        CsvRow(30_002, 30_002, ["a\nb", "c"]),
        CsvRow(30_004, 30_005, ["d", "e"]),
    ]


def test_an_endless_input_is_streamed():
    rows = read_rows(chain(["url,source_url\n"], repeat("a,b\n")), COLUMNS)

    assert next(islice(rows, 300_000, None)) == CsvRow(300_001, 300_001, ["a", "b"])


def test_a_cell_may_be_as_long_as_the_row_limit_allows():
    assert len(rows_of(f"url,source_url\n{'a' * 999_000},b\n")[1].cells[0]) == 999_000


def test_the_row_limit_also_holds_for_a_row_over_many_lines():
    lines = chain(["url,source_url\n", '"a\n'], repeat('","a\n'))

    with pytest.raises(UnreadableFileError, match="row 2 is longer than the limit of 1,000,000"):
        list(read_rows(lines, COLUMNS))


def test_a_stray_quote_is_an_error_that_names_its_row_and_line():
    with pytest.raises(UnreadableFileError, match=r"row 3 \(line 4\) has a quote"):
        rows_of('url,source_url\n"a\nb",c\n"d,e\nf,g\n')
