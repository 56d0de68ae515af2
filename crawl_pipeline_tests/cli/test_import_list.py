import errno
import json
import os
from pathlib import Path

import pytest

from crawl_pipeline import load_publisher_list
from crawl_pipeline_tests.support.samples import article, page, write_list
from crawl_pipeline_tests.support.sheets import DE, HEADER, US, approved, write_csv, write_workbook

URLS = [f"https://a.example/{number}" for number in range(10)]
PAGES = [page(url, f"{US}/science") for url in URLS]
LIST = Path("publishers.json")


@pytest.fixture
def replace(cli):
    def run(rows, *options):
        return cli("import", write_workbook({"US": rows}), "--output", str(LIST), *options)

    return run


@pytest.mark.parametrize("options", [[], ["--json"], ["--output", "-"]])
def test_standard_output_gets_the_list_and_nothing_else(cli, options):
    result = cli("import", write_workbook({"US": approved(*URLS), "Notes": []}), *options)
    assert (result.exit_code, json.loads(result.stdout)) == (
        0,
        {"pages": PAGES, "live_articles": []},
    )
    assert "Notes" in result.stderr


def test_a_second_import_writes_the_same_bytes(replace):
    assert replace(approved("https://a.example/café", *URLS)).exit_code == 0
    first = LIST.read_bytes()
    assert "No page changes." in replace(approved(*URLS[::-1], "https://a.example/café")).stdout
    assert LIST.read_bytes() == first
    assert b'\n      "url": "https://a.example/caf\xc3\xa9",\n' in first
    assert len(load_publisher_list(LIST)["pages"]) == 11


def test_all_but_the_pages_is_kept_as_it_was_written(replace):
    before = write_list(PAGES[:9], [article(note="ours")], owner="the desk")
    result = replace(approved(*URLS))
    assert json.loads(LIST.read_bytes()) == before | {"pages": PAGES}
    assert f"Pages added (1):\n  {URLS[9]}" in result.stdout
    assert "kept 1 live article" in result.stdout


@pytest.mark.parametrize(("kept", "status"), [(8, 0), (7, 2)])
def test_over_a_fifth_is_not_removed_unasked_whatever_is_added(replace, kept, status):
    before = write_list(PAGES)
    rows = approved(*URLS[:kept], *(f"{url}/new" for url in URLS))
    result = replace(rows)
    assert (result.exit_code, json.loads(LIST.read_bytes()) == before) == (status, bool(status))
    assert f"Pages removed ({10 - kept})" in result.stdout
    assert ("3 of 10 pages (30%)" in result.stderr) == bool(status)
    assert replace(rows, "--allow-shrink").exit_code == 0
    assert len(load_publisher_list(LIST)["pages"]) == kept + 10


def test_a_surface_is_not_removed_unasked_even_if_its_pages_stay(replace):
    write_list([page(URLS[0], f"{DE}/science", f"{US}/science"), *PAGES[1:]])
    result = replace(approved(*URLS), "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["changed"]) == (2, False, URLS[:1])
    assert f'the whole of "{DE}"' in report["error"]


def test_respelling_every_url_is_no_shrinking(replace):
    write_list(PAGES)
    assert replace(approved(*(f"{url}/" for url in URLS))).exit_code == 0


def test_with_faults_all_are_listed_and_nothing_is_written(replace):
    before = write_list(PAGES)
    rows = approved(*URLS, *["soon"] * 150)
    result = replace(rows, "--allow-shrink")
    assert (result.exit_code, result.stdout, json.loads(LIST.read_bytes())) == (2, "", before)
    assert 'sheet.xlsx, tab "US", row 161: no URL in "soon"' in result.stderr
    errors = json.loads(replace(rows, "--json").stdout)["errors"]
    assert [(error["tab"], error["row"]) for error in errors] == [("US", n) for n in range(12, 162)]


def test_an_empty_list_is_never_written(replace):
    result = replace([HEADER], "--allow-shrink")
    assert (result.exit_code, LIST.exists()) == (2, False)
    assert "No tab has an approved row" in result.stderr


def test_only_new_pages_get_the_warnings_of_validate(replace):
    rows = approved(URLS[0], f"{URLS[1]}?utm_source=x")
    (warning,) = json.loads(replace(rows, "--json").stdout)["warnings"]
    assert (warning["row"], "tracking" in warning["message"]) == (3, True)
    assert json.loads(replace(rows, "--json").stdout)["warnings"] == []


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_password_is_in_the_list_and_in_no_message(replace, options):
    url = "https://user:hunter2@a.example/"
    results = [replace(approved(text), *options) for text in (URLS[0], f"{url} {URLS[0]}")]
    results.append(replace(approved(URLS[0], url), *options))
    assert [result.exit_code for result in results] == [0, 2, 0]
    assert not any("hunter2" in result.output for result in results)
    assert url in LIST.read_text()


@pytest.mark.parametrize("content", ['{"pages": [', '{"pages": [], "live_articles": [7]}'])
def test_a_broken_list_is_not_replaced(replace, content):
    LIST.write_text(content)
    result = replace(approved(*URLS), "--allow-shrink")
    assert (result.exit_code, LIST.read_text()) == (2, content)
    assert "Fix it, or move it away" in result.stderr


@pytest.mark.parametrize("content", ["", '{"pages": []}'])
def test_an_empty_file_is_filled(replace, content):
    LIST.write_text(content)
    assert replace(approved(*URLS)).exit_code == 0
    assert load_publisher_list(LIST)["pages"] == PAGES


def test_a_bucket_is_refused_as_the_output_by_name(cli):
    result = cli("import", write_workbook({"US": approved(*URLS)}), "--output", "gs://b/list.json")
    assert (result.exit_code, "--output is an address" in result.stderr) == (2, True)


def test_a_link_stays_a_link_and_the_mode_is_kept(replace):
    real = Path("real.json")
    real.touch()
    real.chmod(0o640)
    LIST.symlink_to(real)
    replace(approved(*URLS))
    assert (LIST.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert load_publisher_list(real)["pages"] == PAGES


def test_a_full_disk_leaves_the_old_list_and_no_litter(replace, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = write_list(PAGES[:9])
    monkeypatch.setattr(os, "fsync", full)
    result = replace(approved(*URLS))
    assert (result.exit_code, json.loads(LIST.read_bytes())) == (1, before)
    assert sorted(map(str, Path().iterdir())) == ["publishers.json", "sheet.xlsx"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--output", "."], "not a regular file"),
        (["--output", "absent/list.json"], "cannot write"),
        (["--merge"], "--merge needs --output"),
        (["--tab", "NL"], "NAME=SURFACE"),
        (["--tab", "NL=A", "--tab", "nl=B"], "two surfaces"),
        (["absent.csv"], "absent.csv: no such file"),
    ],
)
def test_a_bad_call_is_explained(cli, options, words):
    result = cli("import", write_workbook({"US": approved(*URLS)}), *options)
    assert (result.exit_code, result.stdout, words in result.stderr) == (2, "", True)


def test_the_option_tab_sets_a_surface(cli):
    result = cli("import", write_workbook({"Suisse": approved(URLS[0])}), "--tab", "suisse = fr")
    assert json.loads(result.stdout)["pages"] == [page(URLS[0], "fr/science")]


GERMAN = [page(f"https://b.example/{number:02}", f"{DE}/food") for number in range(50)]


def test_a_merge_replaces_its_surfaces_and_keeps_the_rest_as_written(replace):
    german = page("https://z.example/", f"{DE}/science", f"{DE}/food") | {"note": "ours"}
    shared = [page(url, f"{DE}/food", f"{US}/food") for url in URLS[:2]]
    before = write_list([*shared, *PAGES[2:], *GERMAN, german], [article()])
    result = replace(approved(*URLS[1:9], GERMAN[0]["url"]), "--merge")
    assert json.loads(LIST.read_bytes()) == before | {
        "pages": [
            page(URLS[0], f"{DE}/food"),
            page(URLS[1], f"{DE}/food", f"{US}/science"),
            *PAGES[2:9],
            page(GERMAN[0]["url"], f"{DE}/food", f"{US}/science"),
            *GERMAN[1:],
            german,
        ]
    }
    assert f'Merged the pages of "{US}".\nWrote 60 pages' in result.stdout


def test_merging_markets_one_by_one_gives_the_same_bytes_as_one_import(cli):
    tabs = {"US": approved(*URLS[:7]), "DE": approved(*URLS[4:], topic="Food & Drink")}
    for name, rows in tabs.items():
        cli("import", write_workbook({name: rows}), "--merge", "--output", "merged.json")
    assert Path("merged.json").read_text() == cli("import", write_workbook(tabs)).stdout


def test_the_refusal_to_drop_other_markets_suggests_a_merge(replace):
    write_list(GERMAN)
    assert "add --merge" in replace(approved(*URLS)).stderr
    assert replace(approved(*URLS), "--merge").exit_code == 0
    assert load_publisher_list(LIST)["pages"] == PAGES + GERMAN


@pytest.mark.parametrize(("kept", "status"), [(8, 0), (7, 2), (0, 2)])
def test_a_merge_guards_the_replaced_surface_even_if_its_pages_stay_listed(replace, kept, status):
    before = write_list([*(page(url, f"{DE}/food", f"{US}/science") for url in URLS), *GERMAN])
    result = replace(approved(*URLS[:kept]), "--merge")
    assert (result.exit_code, json.loads(LIST.read_bytes()) == before) == (status, bool(status))
    assert (f'{10 - kept} of the 10 pages of "{US}"' in result.stderr) == bool(status)
    assert "add --merge" not in result.stderr
    assert replace(approved(*URLS[:kept]), "--merge", "--allow-shrink").exit_code == 0
    assert LIST.read_text().count(US) == kept


def test_respelling_shared_pages_in_a_merge_is_no_shrinking(replace):
    write_list([page(url, f"{DE}/food", f"{US}/science") for url in URLS])
    assert replace(approved(*(f"{url}/" for url in URLS)), "--merge").exit_code == 0


def test_a_plain_table_merges_the_surfaces_that_it_names_even_if_unapproved(cli):
    write_list([page(URLS[0], "app/a", "mail/a", "web/a")])
    rows = [["url", "surface_id", "topic", "approved"]]
    rows += [[URLS[0], "web", "b", "yes"], [URLS[0], "mail", "a", "no"]]
    cli("import", write_csv("t.csv", rows), "--merge", "--allow-shrink", "--output", str(LIST))
    assert load_publisher_list(LIST)["pages"] == [page(URLS[0], "app/a", "web/b")]


def test_a_merge_of_only_skipped_tabs_is_refused(cli):
    write_list(PAGES)
    name = write_workbook({"DRAFT US": approved(*URLS), "US": []})
    result = cli("import", name, "--merge", "--output", str(LIST))
    assert (result.exit_code, "no market or surface to merge" in result.stderr) == (2, True)


def test_integers_in_the_fields_that_are_kept_stay_exact(replace):
    write_list([GERMAN[0] | {"interval_minutes": 20}], revision=2**60 + 1)
    replace(approved(*URLS), "--merge")
    assert '"interval_minutes": 20\n' in LIST.read_text()
    assert json.loads(LIST.read_bytes())["revision"] == 2**60 + 1


def test_merging_a_market_that_has_not_changed_keeps_its_pages_as_written(replace):
    before = write_list([each | {"note": "ours"} for each in PAGES])
    assert replace(approved(*URLS), "--merge").exit_code == 0
    assert json.loads(LIST.read_bytes())["pages"] == before["pages"]


def test_merging_listed_pages_under_a_misspelt_surface_warns(cli):
    write_list(PAGES)
    name = write_csv("t.csv", [["url", "surface_id", "topic"], [URLS[0], US.lower(), "science"]])
    result = cli("import", name, "--merge", "--output", str(LIST))
    assert f'differs from "{US}" only by case' in result.stderr


@pytest.mark.parametrize("surface", [US, DE])
@pytest.mark.parametrize("options", [[], ["--merge"]])
def test_a_new_spelling_beside_a_listed_page_is_warned_of(cli, surface, options):
    write_list(PAGES)
    rows = [[f"{URLS[0]}/", surface, "science"]]
    if surface == US or not options:
        rows += [[url, US, "science"] for url in URLS]
    name = write_csv("t.csv", [["url", "surface_id", "topic"], *rows])
    result = cli("import", name, *options, "--output", str(LIST), "--json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert (warning["row"], "is the same address" in warning["message"]) == (2, True)
