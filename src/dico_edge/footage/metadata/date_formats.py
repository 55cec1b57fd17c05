"""The formats of dates, times of day and time zones in file names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dico_edge.base.times import zone_named

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = f"(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
MERIDIEM = r"[ap]\.?m\.?"
LIKELY_END_SECONDS = 2 * 3600  # Seconds. "-0500" this soon after a compact time may be the recording's end.
_SHORT_YEARS = range(2010, 2040)  # Six digits that give another year are a serial number.
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = [
    re.compile(rf"(?i)(?<!\d){form}")
    for form in (
        rf"{_YEAR}[-_./]?(?P<month>\d\d)[-_./]?(?P<day>\d\d)",
        rf"{_YEAR}[-_./ y年](?P<month>\d\d?)[-_./ m月](?P<day>\d\d?)(?:[d日](?![a-z])|(?!\d))",
        rf"{_YEAR}[-_./ ]?(?P<month>{MONTH_NAME})[-_./ ]?(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)?[-_. ]?(?P<month>{MONTH_NAME})[-_., ]*{_YEAR}",
        rf"(?<![a-z])(?P<month>{MONTH_NAME})[-_. ]?(?P<day>\d\d?)(?:st|nd|rd|th)?[-_., ]+{_YEAR}",
        rf"(?P<first>\d\d?)(?P<mark>[-_.])(?P<second>\d\d?)(?P=mark){_YEAR}",
        rf"(?P<first>\d\d)(?P<second>\d\d){_YEAR}",
        r"(?P<first>\d\d?)(?P<mark>[-_./])(?P<second>\d\d?)(?P=mark)(?P<third>\d\d)(?!\d)",
        r"(?P<first>\d\d)(?P<second>\d\d)(?P<third>\d\d)(?!\d)",
    )
]
_MARK = "[-_.:\uf03a\uff1a\ua789]"  # With what stands in for a colon where a name cannot have one.
_FRACTION = r"(?:[.,]\d{1,9}(?!\d))?"
_CLOCKS = [
    re.compile(rf"(?i){form}(?!\d)")
    for form in (
        rf"(?P<hour>\d\d?)(?P<mark>{_MARK}| )(?P<minute>\d\d)(?P=mark)(?P<second>\d\d){_FRACTION}(?:\d{{3}})?",
        r"(?P<hour>\d\d?)(?P<mark>[h时時])[-_ ]?(?P<minute>\d\d?)[m分]?(?:[-_ ]?(?P<second>\d\d?)[s秒]?)?",
        rf"(?P<hour>\d\d){_MARK}?(?P<minute>\d\d){_MARK}?(?P<second>\d\d){_FRACTION}(?:\d{{2,3}}|\d{{6}})?",
        rf"(?P<hour>\d\d?)(?P<mark>{_MARK})(?P<minute>\d\d)",
        r"(?P<hour>\d\d)(?P<minute>\d\d)",
    )
]
_HALF_OF_DAY = re.compile(rf"(?i)[-_\s]?({MERIDIEM})(?![a-z])|[-_\s]?([ap]m)(?=z|utc|gmt)")
_OFFSET = re.compile(
    r"(?i)(?P<lead>[-_\s(]*(?:utc|gmt)\s?|[_\s(]*)(?P<sign>[-+\u2212])(?P<hours>\d\d?)"
    rf"(?:{_MARK}?(?P<minutes>00|30|45))?(?![\da-z]|{_MARK}\d\d(?!\d))\)?"
)
_ZONE_WORD = re.compile(r"(?i)[-_.\s(]*([a-z]{1,5})(?![a-z\d])\)?")
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "ZULU": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8}
_ZONE_HOURS |= {"HST": -10, "ADT": -3, "BRT": -3, "SAST": 2, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9}
_ZONE_HOURS |= {"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_MINUTES = {word: 60 * hours for word, hours in _ZONE_HOURS.items()} | {"ACST": 570, "ACDT": 630}
_ZONE_MINUTES |= {"NST": -210, "NDT": -150}
_SEVERAL_ZONES = ("CST", "IST", "AST", "GST")


@dataclass(frozen=True)
class DateMatch:
    """A date found in text, from the index `start` to `end`."""

    readings: tuple[date, ...]  # Several if the order of day, month and year is ambiguous.
    start: int
    end: int
    is_short: bool = False  # Its year has two digits.
    is_likely_year_first: bool = False  # True for six bare digits, which are nearly always YYMMDD.


@dataclass(frozen=True)
class TimeMatch:
    """A time of day found in text, up to the index `end`."""

    time: time  # With its zone, if it gives one.
    end: int
    is_marked: bool = False  # It has separators, AM, PM or a zone. Bare digits may be a counter.
    has_seconds: bool = True
    doubt: str | None = None


def month_number(word: str) -> int:
    return int(word) if word.isdigit() else MONTHS.index(word[:3].lower()) + 1


def dates_in(text: str) -> Iterator[DateMatch]:
    """Yield everything in the text that could be a date, the least ambiguous formats first. It may span folders."""
    for form in _DATES:
        place = 0
        while match := form.search(text, place):
            place = match.start() + 1
            if readings := _readings(match):
                is_year_first = match[0] == f"{readings[0]:%y%m%d}"
                yield DateMatch(readings, match.start(), match.end(), "third" in form.groupindex, is_year_first)


def _readings(match: re.Match[str]) -> tuple[date, ...]:
    fields = match.groupdict()
    if "month" in fields:
        orders = [(int(fields["year"]), month_number(fields["month"]), int(fields["day"]))]
    else:
        first, second = int(fields["first"]), int(fields["second"])
        year = int(fields.get("year") or "20" + fields["third"])
        orders = [(year, second, first), (year, first, second)]
        if "third" in fields:
            year_first = [(2000 + first, second, year - 2000)] if len(fields["first"]) == 2 else []
            orders = year_first if fields.get("mark") == "/" else year_first + orders  # Folders go from large to small.
            orders = [order for order in orders if order[0] in _SHORT_YEARS]
    readings = []
    for order in orders:
        with suppress(ValueError):
            readings.append(date(*order))
    return tuple(dict.fromkeys(readings))


def time_at(text: str, place: int, site: tzinfo) -> TimeMatch | None:
    """Parse the time of day that begins at the index `place`, with its AM or PM and its zone."""
    before = _HALF_OF_DAY.match(text, place)
    start = len(text) - len(text[before.end() :].lstrip("-_ ")) if before else place
    for form in _CLOCKS:
        if match := form.match(text, start):
            fields = match.groupdict()
            hour, minute, second = (int(fields.get(name) or 0) for name in ("hour", "minute", "second"))
            if hour > 23 or minute > 59 or second > 59:
                return None
            is_marked = "mark" in fields or bool(before)
            if before:
                hour = to_24_hour(hour, before[0])
            bare = TimeMatch(time(hour, minute, second), match.end(), is_marked, bool(fields.get("second")))
            return with_suffixes(bare, text, site, is_iso=text[:place].endswith("T"))
    return None


def to_24_hour(hour: int, meridiem: str) -> int:
    return hour % 12 + 12 * ("p" in meridiem.lower()) if hour <= 12 else hour


def with_suffixes(clock: TimeMatch, text: str, site: tzinfo, *, is_iso: bool = False) -> TimeMatch:
    """Add to a bare time of day the AM or PM and the zone that follow it in the text."""
    at, end, doubt = clock.time, clock.end, None
    if half := _HALF_OF_DAY.match(text, end):
        at, end = at.replace(hour=to_24_hour(at.hour, half[0])), half.end()
    zone: tzinfo | None = None
    if (offset := _OFFSET.match(text, end)) and (minutes := _offset_minutes(offset, is_iso)) is not None:
        is_bare = minutes < 0 and not (offset["lead"] or is_iso or half or clock.is_marked)
        if is_bare and 0 < (-60 * minutes - 3600 * at.hour - 60 * at.minute) % 86400 <= LIKELY_END_SECONDS:
            doubt = f"{offset[0]} in the name was taken for an end, and may be a zone"
        else:
            zone = timezone(timedelta(minutes=minutes))
        end = offset.end()
    elif region := _region_at(text, end):
        zone, end = region
    elif word := _ZONE_WORD.match(text, end):
        zone = _abbreviated(word[1], site)
        if zone is None and word[1] in _SEVERAL_ZONES:
            doubt = f"{word[1]} in the name means several zones, none of them {site}: give the right one as --timezone"
        end = word.end() if zone or doubt else end
    return TimeMatch(at.replace(tzinfo=zone), end, clock.is_marked or bool(half or zone), clock.has_seconds, doubt)


def _offset_minutes(offset: re.Match[str], is_iso: bool) -> int | None:
    """A UTC offset in minutes, or None where a dash and digits are more likely a counter."""
    minutes = 60 * int(offset["hours"]) + int(offset["minutes"] or 0)
    is_named = any(letter.isalpha() for letter in offset["lead"])
    if offset["sign"] == "+":
        return minutes if minutes <= 14 * 60 else None
    is_whole = len(offset["hours"]) == 2 and offset["minutes"]
    is_short_iso = is_iso and len(offset["hours"]) == 2 and offset.string[: offset.start()][-3:-2] == ":"
    return -minutes if minutes <= 12 * 60 and (is_named or is_short_iso or (is_whole and minutes >= 60)) else None


def _abbreviated(word: str, site: tzinfo) -> tzinfo | None:
    """The zone for an abbreviation. The site's own are tried first, since several zones can share one."""
    for month in (1, 7):
        local = datetime(date.today().year, month, 1, tzinfo=site)
        if local.tzname() == word:
            return timezone(local.utcoffset() or timedelta())
    minutes = _ZONE_MINUTES.get(word.upper())
    return None if minutes is None else timezone(timedelta(minutes=minutes)) if minutes else zone_named("UTC")


@cache
def _regions() -> dict[str, str]:
    """Zones such as America/New_York, as a name can spell them, the longest first."""
    keys = sorted((key for key in available_timezones() if "/" in key), key=len, reverse=True)
    return {re.sub("[^a-z]", "_", key.lower()): key for key in keys}


def _region_at(text: str, place: int) -> tuple[tzinfo, int] | None:
    lead = re.match(r"[-_\s(\[]*(?=Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)", text[place:])
    if not lead:
        return None
    start = place + lead.end()
    rest = re.sub("[^a-z]", "_", text[start:].lower())
    return next(((ZoneInfo(key), start + len(key)) for name, key in _regions().items() if rest.startswith(name)), None)
