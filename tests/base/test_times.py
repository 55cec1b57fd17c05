import os
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import TZPATH, ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dico_edge import UsageError
from dico_edge.base.times import instants, parse_bound, parse_duration, parse_hours, parse_period, zone_named
from tests.support import drawn

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2026, 12, 25, 15, 0, tzinfo=PARIS)  # A Friday.
moments = st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1)).map(lambda at: at.replace(microsecond=0, fold=0))
zones = st.sampled_from(["Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata", "UTC"]).map(
    ZoneInfo
)
seeded = settings(derandomize=True, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-12-24 14:30", "2026-12-24T14:30+01:00"),
        ("2026-12-24T14:30:00Z", "2026-12-24T14:30+00:00"),
        ("2026-12-24 14:30 UTC+3", "2026-12-24T14:30+03:00"),
        ("24 Dec 2026 2:30pm", "2026-12-24T14:30+01:00"),
        ("24/12/2026 14:30", "2026-12-24T14:30+01:00"),
        ("Dec 30", "2025-12-30T00:00+01:00"),
        ("14:30", "2026-12-25T14:30+01:00"),
        ("2pm", "2026-12-25T14:00+01:00"),
        ("Yesterday at 10pm", "2026-12-24T22:00+01:00"),
        ("today", "2026-12-25T00:00+01:00"),
        ("monday 8:15", "2026-12-21T08:15+01:00"),
        ("last friday", "2026-12-18T00:00+01:00"),
        ("3h ago", "2026-12-25T12:00+01:00"),
        ("2 days ago", "2026-12-23T15:00+01:00"),
        ("90 mins", "2026-12-25T13:30+01:00"),
    ],
)
def test_reads_what_people_type(text, expected):
    assert parse_bound(text, PARIS, end=False, now=NOW) == datetime.fromisoformat(expected).timestamp()


def test_a_date_as_an_end_takes_in_the_whole_day():
    midnight = datetime(2026, 12, 25, tzinfo=PARIS).timestamp()
    assert parse_bound("2026-12-24", PARIS, end=True, now=NOW) == pytest.approx(midnight, abs=0.01, rel=0)


def test_the_repeated_hour_is_taken_in_whole():
    start, end = (parse_bound("2026-10-25 02:30", PARIS, end=end, now=NOW) for end in (False, True))
    assert end - start == pytest.approx(3600 + 60, abs=0.01)


@pytest.mark.parametrize("text", ["01/02/2026", "3.4.26 10:00", "soon", "12", "2026-13-01", "14:30 XYZ", "5ms"])
def test_refuses_what_is_ambiguous_or_meaningless(text):
    with pytest.raises(UsageError, match=text[:4]):
        parse_bound(text, PARIS, end=False, now=NOW)


@seeded
@given(moments, zones)
def test_a_moment_lies_within_the_bounds_that_its_own_clock_reading_gives(moment, zone):
    local = moment.replace(tzinfo=timezone.utc).astimezone(zone)
    for form in ("%Y-%m-%d %H:%M:%S", "%d %b %Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S%z"):
        start, end = (parse_bound(local.strftime(form), zone, end=end) for end in (False, True))
        assert local.timestamp() in (start, end // 1)
        assert 0 <= end // 1 - start <= 3600
    assert local.timestamp() in [each.timestamp() for each in instants(local.replace(tzinfo=None), zone)]


@seeded
@given(st.text(max_size=30) | st.from_regex(r"[0-9:/ .+\-TZapmdh]{1,25}", fullmatch=True))
def test_any_text_gives_a_value_or_a_usage_error(text):
    for parse in (
        lambda: parse_bound(text, PARIS, end=True),
        lambda: parse_duration(text),
        lambda: parse_hours(text)[0],
    ):
        try:
            assert isinstance(parse(), int | float)
        except UsageError as error:
            assert repr(text) in str(error) or "time of day" in str(error)


@seeded
@given(st.integers(0, 999), st.integers(0, 99), st.integers(0, 99))
def test_durations_add_up(days, hours, minutes):
    expected = timedelta(days=days, hours=hours, minutes=minutes).total_seconds()
    assert parse_duration(f"{days}d{hours}h {minutes} minutes") == expected


def test_hours_may_cross_midnight():
    assert parse_hours("22:00-06:00") == parse_hours("10pm to 6am") == (79200, 21600)


def test_an_unknown_zone_is_named():
    with pytest.raises(UsageError, match="Mars/Olympus"):
        zone_named("Mars/Olympus")


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("1-3pm", (13, 15)),
        ("11-1pm", (11, 13)),
        ("9am to 5", (9, 17)),
        ("10-2am", (22, 2)),
        ("12-2pm", (12, 14)),
        ("01:00-3pm", (1, 15)),
        ("9-5", (9, 5)),
        ("18:00-23:59", (18, 24)),
    ],
)
def test_one_am_or_pm_serves_both_ends(text, hours):
    assert parse_hours(text) == (3600 * hours[0], 3600 * hours[1])


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (None, "2026-12-23 23:59", (None, "12-23 23:59:59")),
        (None, "yesterday 6pm", (None, "12-24 18:00:59")),
        (None, "2026-12-23 10:00:05", (None, "12-23 10:00:05")),
        ("2026-12-20 22:00", "06:00", ("12-20 22:00:00", "12-21 06:00:59")),
        ("2026-12-20", "06:00", ("12-20 00:00:00", "12-20 06:00:59")),
        ("22:00", "6am", ("12-24 22:00:00", "12-25 06:00:59")),
        ("22:00", "2026-12-21 06:00", ("12-20 22:00:00", "12-21 06:00:59")),
        ("2026-10-24 22:00", "06:00", ("10-24 22:00:00", "10-25 06:00:59")),  # The clocks go back that night.
        ("2.5h", None, ("12-25 12:30:00", None)),
    ],
)
def test_a_period_ends_with_its_whole_minute_and_a_time_alone_follows_the_other_end(since, until, expected):
    first, last = parse_period(since, until, PARIS, NOW)
    assert tuple(at and f"{datetime.fromtimestamp(at, PARIS):%m-%d %H:%M:%S}" for at in (first, last)) == expected
    assert last is None or last % 1 > 0.99


def test_a_time_too_long_ago_is_named(cli, gallery):
    assert "'3000y ago' is before 1970" in cli("search", "red", "--since", "3000y ago", status=2).err


@pytest.mark.parametrize("setting", ["copy", ":copy", "unlisted", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_a_zone_from_a_file_or_from_rules_dates_hits_here_and_on_another_machine(search, bundle, tmp_path, setting):
    rules = next(path for folder in TZPATH if (path := Path(folder, "Europe/Paris")).exists()).read_bytes()
    (tmp_path / "copy").write_bytes(rules)
    (tmp_path / "unlisted").write_bytes(rules.replace(b"LMT", b"XYZ"))
    zone = setting if "," in setting else setting.replace(name := setting.lstrip(":"), str(tmp_path / name))
    footage = drawn.write_video(tmp_path / "gate_20260710T120000.mp4", 3, [drawn.Walk(drawn.RED_BLUE, (0, 2))])
    command = [sys.executable, "-m", "dico_edge", "search", "red", footage, "--model", bundle, "--backend", "cpu"]
    ran = subprocess.run(
        [*command, "--precision", "fp32"], env=os.environ | {"TZ": zone}, capture_output=True, text=True
    )
    assert "2026-07-10T12:00:00+02:00" in ran.stdout, ran.stderr
    assert search("red").hits[0].time == "2026-07-10T12:00:00+02:00"


def test_the_name_that_format_1_stored_for_a_zone_from_a_file_is_this_machines():
    assert NOW.astimezone(zone_named("localtime")).utcoffset() == NOW.astimezone(zone_named(None)).utcoffset()
