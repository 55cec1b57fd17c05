"""Times, time zones and durations as people write them."""

import re
import unicodedata
import warnings
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import product
from zoneinfo import ZoneInfo

from dico_edge.base.errors import UsageError

_LONGEST_WAIT_YEARS = 100
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "year": 31557600}
_SHORT_UNITS = {"s": "second", "sec": "second", "m": "minute", "min": "minute", "h": "hour", "hr": "hour"}
_SHORT_UNITS |= {"d": "day", "w": "week", "y": "year"}
_DAY = _UNITS["day"]
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EXAMPLES = "Write it like 2026-12-25 14:30, 25 Dec 2026 2:30pm, yesterday 22:00 or 3h ago."


@lru_cache(1024)
def _is_iana(name: str) -> bool:
    """Some systems list "localtime", which is another zone on each machine."""
    try:
        return name != "localtime" and bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


def _local_zone() -> tzinfo:
    import tzlocal
    from dateutil import tz

    try:
        return tzlocal.get_localzone()
    except (KeyError, ValueError):  # TZ holds POSIX rules, such as CET-1CEST, which only the C library reads.
        return tz.tzlocal()


def zone_named(name: str | None) -> tzinfo:
    """An IANA zone or a fixed offset such as +01:00; None is this machine's zone."""
    if name is None:
        return _local_zone()
    if match := re.fullmatch(r"(?:UTC)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(offset if match[1] == "+" else -offset)
    if name.upper() in ("UTC", "Z"):
        return ZoneInfo("UTC")
    if _is_iana(name):
        return ZoneInfo(name)
    if name in ("local", "localtime", str(_local_zone())):
        return _local_zone()  # Format 1 stored these for a zone that came from a file.
    raise UsageError(f"Unknown time zone {name!r}. Use a name like Europe/Paris, or +01:00.")


def zone_name(moment: datetime) -> str:
    """A name for a time's zone that means the same on every machine: its IANA name, or else its offset from UTC."""
    key = getattr(moment.tzinfo, "key", None)
    return key if key and _is_iana(key) else moment.strftime("%z")[:5]


def instants(naive: datetime, zone: tzinfo) -> list[datetime]:
    """The moments at which the zone's clocks read `naive`: none in spring's gap, two in autumn's repeat."""
    stamps = sorted({naive.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)})
    moments = [datetime.fromtimestamp(stamp, zone) for stamp in stamps]
    return [moment for moment in moments if moment.replace(tzinfo=None) == naive]


def iso(stamp: float | None, zone: str | None) -> str | None:
    return None if stamp is None else datetime.fromtimestamp(stamp, zone_named(zone)).isoformat(timespec="seconds")


def parse_duration(text: str) -> float:
    """Seconds in '30d', '12 hours' or '1h30m'."""
    part = r"\s*(\d{1,6}(?:\.\d+)?)\s*([a-z]+)"
    total = 0.0
    if re.fullmatch(f"(?:{part})+", words := text.strip().lower()):
        for number, word in re.findall(part, words):
            unit = _SHORT_UNITS.get(word) or _SHORT_UNITS.get(word.removesuffix("s") if len(word) > 2 else "")
            if (unit := unit or word.removesuffix("s")) not in _UNITS:
                break
            total += float(number) * _UNITS[unit]
        else:
            return total
    raise UsageError(f"Cannot read {text!r} as a length of time. Write it like 30d, 12h or 90min.")


def parse_clock(text: str) -> time:
    match = re.fullmatch(r"(\d{1,2})(?:[:.h](\d\d))?(?::(\d\d))?\s*([ap]m)?", text.strip().lower())
    if match:
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[4] and 1 <= hour <= 12:
            hour = hour % 12 + 12 * (match[4] == "pm")
        elif match[4]:
            hour = 99
        if (hour < 24 and minute < 60 and second < 60) or (hour, minute, second) == (24, 0, 0):
            return time(hour % 24, minute, second)
    raise UsageError(f"Cannot read {text!r} as a time of day. Write it like 22:00 or 6:30am.")


def parse_hours(text: str) -> tuple[int, int]:
    """'22:00-06:00' as seconds after midnight; the end may come before the start."""
    ends = re.split(r"\s*(?:[-\u2013]|\bto\b|\band\b)\s*", text.strip())
    if len(ends) != 2:
        raise UsageError(f"Cannot read {text!r} as hours of the day. Write it like 22:00-06:00.")
    has_half = bool(re.search("[ap]m", text.lower()))

    def readings(words: str) -> list[int]:
        at = parse_clock(words)
        seconds = at.hour * 3600 + at.minute * 60 + at.second
        could_be_either = has_half and 1 <= at.hour <= 12 and not re.search("^0|[ap]m", words.lower())
        return [seconds, (seconds + _DAY // 2) % _DAY] if could_be_either else [seconds]

    # In "1-3pm" and "11-1pm" the end with no am or pm takes the one that makes the stretch shorter.
    start, end = min(product(*map(readings, ends)), key=lambda pair: (pair[1] - pair[0]) % _DAY or _DAY)
    return start, _DAY if end == _DAY - 60 else end  # 23:59 is how people write the end of the day.


def parse_written(text: str, today: date | None = None) -> tuple[datetime, set[str]]:
    """A written date and time, with the names of the fields that it leaves out.

    Without `today` it must give the whole date. A day and month that could be swapped are refused.
    """
    from dateutil import parser

    words = text.strip()
    if match := re.match(r"(?:\S+\s+)?(\d{1,2})[-/.](\d{1,2})(?:[-/.]\d{2,4})?(?:$|[\s,])", words):
        first, second = int(match[1]), int(match[2])
        if first != second and max(first, second) <= 12:
            raise UsageError(f"{text!r} could be day/month or month/day. Write it year first: 2026-12-25 14:30.")
    fields = ("year", "month", "day", "hour", "minute", "second")
    # POSIX reads UTC+1 as an hour behind, and people mean an hour ahead.
    words = re.sub(r"(?i)\s*(?:UTC|GMT)\s*(?=[+-]\d)", " ", words)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            one, other = (
                parser.parse(words, default=datetime(*parts)) for parts in ((2000, 1, 1), (2004, 3, 2, 1, 1, 1))
            )
        missing = {name for name in fields if getattr(one, name) != getattr(other, name)}
        absent = missing & {"year", "month", "day"}
        if words.isdigit() and len(words) < 8:
            raise ValueError("a bare number")
        if absent and (today is None or absent not in ({"year"}, {"year", "month", "day"})):
            raise ValueError("no whole date")
        moment = one.replace(**{name: getattr(today, name) for name in absent})
        if not 1970 <= moment.year < 2200:
            raise ValueError("an unlikely year")
        moment.utcoffset()
    except (ValueError, OverflowError, ArithmeticError, IndexError, parser.UnknownTimezoneWarning) as error:
        raise UsageError(f"Cannot read {text!r} as a date and time. {_EXAMPLES}") from error
    return moment, missing


def parse_bound(text: str, zone: tzinfo, *, end: bool, now: datetime | None = None) -> float:
    """One end of a time filter as a Unix time. Where the words leave room, the filter takes in more."""
    now = (now or datetime.now(timezone.utc)).astimezone(zone)
    words = " ".join(text.lower().split())
    if words == "now":
        return now.timestamp()
    try:
        seconds = parse_duration(words.removesuffix(" ago"))
    except UsageError:
        pass
    else:
        if seconds > now.timestamp():
            raise UsageError(f"{text!r} is before 1970, which is as far back as a search goes.")
        return now.timestamp() - seconds
    first, _, rest = words.removeprefix("last ").replace(" at ", " ").partition(" ")
    days_back = {"today": 0, "yesterday": 1}
    days_back |= {
        day: (now.weekday() - number) % 7 or 7 * words.startswith("last ") for number, day in enumerate(_WEEKDAYS)
    }
    if first in days_back and len(rest) <= len("10:30:00 pm") and not re.search("[b-ln-oq-z/-]", rest):
        day = now.date() - timedelta(days=days_back[first])
        moment = datetime.combine(day, parse_clock(rest) if rest else time())
        length = _clock_length(rest) if rest else _DAY
    else:
        moment, missing = parse_written(text, now.date())
        length = _DAY if "hour" in missing else 60 if "second" in missing else 1
        if "year" in missing and moment.date() > now.date():
            moment = moment.replace(year=moment.year - 1, day=min(moment.day, 28 if moment.month == 2 else 31))
    return _bound(moment, length, zone, end=end)


def parse_deadline(text: str) -> float:
    """A Unix time that is still to come: the end of a day or a minute, in this machine's zone, or "90d" from now."""
    now, words = datetime.now(timezone.utc), unicodedata.normalize("NFKC", text).strip()
    try:
        deadline = now.timestamp() + parse_duration(words)
    except UsageError:
        deadline = parse_bound(words, zone_named(None), end=True, now=now)
    if not now.timestamp() < deadline <= now.timestamp() + _LONGEST_WAIT_YEARS * 365.25 * _DAY:
        cause = f"{words[:100]!r} must lie ahead, by no more than {_LONGEST_WAIT_YEARS} years."
        raise UsageError(f"{cause} Give a date with its year, or a length of time such as 90d.")
    return deadline


def _clock_length(text: str) -> int:
    """How many seconds a written time of day stands for."""
    return 1 if re.search(r"\d[:.h]\d\d:\d\d", text) else 60


def _bound(moment: datetime, length: int, zone: tzinfo, *, end: bool) -> float:
    if end:
        moment = moment.replace(microsecond=0) + timedelta(seconds=length, milliseconds=-1)
    if moment.tzinfo:
        return moment.timestamp()
    stamps = [moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
    return max(stamps) if end else min(stamps)


def _clock_alone(text: str) -> time | None:
    try:
        return None if text.strip().isdigit() or not re.search("[:.ap]", text.lower()) else parse_clock(text)
    except UsageError:
        return None


def parse_period(
    since: str | None, until: str | None, zone: tzinfo, now: datetime | None = None
) -> tuple[float | None, float | None]:
    """Both ends as Unix times. A time of day alone is the next after the start, or the last before the end or now."""
    now = now or datetime.now(timezone.utc)

    def nearest(text: str, at: time, anchor: float, *, end: bool) -> float:
        day = datetime.combine(datetime.fromtimestamp(anchor, zone).date(), at)
        stamps = [_bound(day + timedelta(days), _clock_length(text), zone, end=end) for days in (-1, 0, 1)]
        return min(each for each in stamps if each > anchor) if end else max(each for each in stamps if each <= anchor)

    opens, closes = (_clock_alone(text or "") for text in (since, until))
    last = parse_bound(until, zone, end=True, now=now) if until and (closes is None or not since) else None
    if not since:
        return None, last
    if opens is None:
        first = parse_bound(since, zone, end=False, now=now)
    else:
        first = nearest(since, opens, now.timestamp() if last is None else last, end=False)
    return first, nearest(until, closes, first, end=True) if until and closes is not None else last
