import pytest

from crawl_pipeline.support.clock import MINUTE_MS, parse_duration, parse_time, timestamp


@pytest.mark.parametrize(
    ("typed", "utc"),
    [
        ("2037-03-01T08:00:00Z", "08:00:00.000"),
        ("2037-03-01T08:00:07.123Z", "08:00:07.123"),
        (" 2037-03-01t08:00z ", "08:00:00.000"),
        ("2037-03-01 08:00 UTC", "08:00:00.000"),
        ("2037-03-01, 8:00\u00a0gmt", "08:00:00.000"),
        ("2037-03-01 18.45+01:00", "17:45:00.000"),
        ("2037-03-01 18.45.30 +0100", "17:45:30.000"),
        ("2037-03-01 18:45 UTC+2", "16:45:00.000"),
        ("2037-03-01T18-03:30", "21:30:00.000"),
        ("20370301T184500Z", "18:45:00.000"),
    ],
)
def test_a_time_is_read_as_it_was_meant(typed: str, utc: str) -> None:
    assert timestamp(parse_time(typed)) == f"2037-03-01T{utc}Z"


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "2037-03-01",
        "2037-03-01Z",
        "2037-03-01+01:00",
        "2037-03-01 08:00",
        "2037-03-01 08:00 CET",
        "2037-03-01 8:00 pm UTC",
        "2037-03-01 18.5Z",
        "2037-03-01 18,45Z",
        "2037-03-01 18:45.5Z",
        "2037-03-01 18:45+05.30",
        "2037-03-01 18:45+01:75",
        "2037-03-01 18:45+25:00",
        "2037-02-30 08:00Z",
        "01/03/2037 08:00Z",
        "1969-03-01 08:00Z",
        "9999-12-31 23:59-12:00",
    ],
)
def test_a_time_that_would_need_a_guess_is_refused(typed: str) -> None:
    with pytest.raises(ValueError, match=r"must be|out of range"):
        parse_time(typed)


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [
        ("90m", 90),
        ("2h", 120),
        ("1d", 1440),
        ("1h30m", 90),
        ("2 hours", 120),
        (" 1 Hour 5 min ", 65),
        ("1.5h", 90),
        ("120s", 2),
    ],
)
def test_a_duration_is_read(typed: str, minutes: int) -> None:
    assert parse_duration(typed) == minutes * MINUTE_MS


@pytest.mark.parametrize(
    "typed",
    ["", "90", "0", "0m", "-2h", "1h30", "1,5h", "2 months", "5ms", "h", "1M", "9" * 400 + "d"],
)
def test_a_duration_needs_a_unit_and_a_length(typed: str) -> None:
    with pytest.raises(ValueError, match="such as 90m"):
        parse_duration(typed)
