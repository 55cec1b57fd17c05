"""Parsing the camera and the time that recorders put in a file's path."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timezone, tzinfo
from pathlib import Path

from dico_edge.base.times import zone_named
from dico_edge.footage.metadata.camera_names import camera_beside
from dico_edge.footage.metadata.date_formats import DateMatch, TimeMatch, dates_in, time_at

MAX_DATED_FOLDERS = 7  # How many folders above a file are searched for its date.
MAX_SPAN_SECONDS = 3600  # Seconds. Digits that would end a recording later than this are more likely something else.
_BETWEEN = re.compile(r"(?i)[-_.,@\s\[\]()]*(?:(?:at|um|à|a las|t)[-_\s]*)?")
_UNTIL = re.compile(r"(?i)[-_~\u2013\s]+(?:to[-_\s]+)?")
_UNIX = re.compile(r"(?<![^\W_])(1[3-9]\d{8})(?:\d{3}|\.\d{1,9})?(?![^\W_])")  # From 2011 to 2033.
_IN_UTC = re.compile(r"PXL_|(?:.*[-_ ])?(?:GMT|UTC)[-_ ]?")  # Before the date: Pixel phones, and Zoom.
_COUNTED = re.compile(r"(?i)(?:(?<![a-z])(?!rec$)[a-z]{2,}|(?:img|image|dsc|frame|event)[-_ ])$")
_FRIGATE = re.compile(r"/(\d{4}-\d\d-\d\d)/(\d\d)/[^/]+/(\d\d\.\d\d)\.mp4$")  # Always in UTC.
# Alarm and planned recordings of cameras that work with the CamHi app: A231126_181503_181517.265
_CAMHI = re.compile(r"[AP](\d{6})_?(\d{6}(?:_\d{6}|\d\d))")
# What is left of a time of day when folders hold its beginning. These are matched after the date.
_SPLIT_CLOCKS = [
    re.compile(rf"(?i)(?:/[^/]+){{0,2}}?(?:/|^[-_ T]?)(?P<hour>[01]\d|2[0-3])h?/{form}")
    for form in (
        r"(?P<minute>[0-5]\d)/(?P<second>[0-5]\d)(?:/[^/]*|(?![\da-z])(?P<after>[^/]*))$",
        r"(?:(?P<camera>[^/]*[a-z][^/]*)/)?(?P<minute>[0-5]\d)[-_.m]?(?P<second>[0-5]\d)(?:s\d*|(?!\d))(?P<after>[^/]*)$",
        r"(?P<minute>[0-5]\d)$",
    )
]


@dataclass(frozen=True)
class PathFacts:
    """What a path, a sidecar's row or the flags say about a file."""

    camera: str | None = None
    time: datetime | None = None  # Naive unless the name gives its zone.
    span: float | None = None  # The recording's length in seconds, if the name gives an end.
    choices: tuple[datetime, ...] = ()  # The possible times, if the order of day, month and year is ambiguous.
    doubt: str | None = None  # A warning for the user.
    is_of_folder: bool = False  # The time is a folder's, which may hold later files too, or be that of an export.


def read_name(path: Path, site: tzinfo = timezone.utc) -> PathFacts | None:
    """Parse a path, or return None if it holds no time. `site` is the zone that settles abbreviations like CST."""
    stem = path.stem if re.fullmatch(r"\.[A-Za-z\d]{2,5}", path.suffix) else path.name
    folders = "/".join(path.parent.parts[1:][-MAX_DATED_FOLDERS:])
    if camhi := _CAMHI.fullmatch(stem):
        stem = f"20{camhi[1]}_{camhi[2]}"
    elif frigate := _FRIGATE.search(path.as_posix()):
        stem = f"{frigate[1]} {frigate[2]}.{frigate[3]}Z"
        return replace(_whole(stem, list(dates_in(stem)), site) or PathFacts(), camera=path.parent.name)
    # 22.03.07-22.03.09 and 22-03-07_2026-07-14 begin like dates with short years, so those are tried last.
    above = {reading for day in dates_in(folders) if not day.is_short for reading in day.readings}
    days = [_narrowed(day, above) for day in dates_in(stem)]
    sure = [day for day in days if not day.is_short or day.readings[0] in above]
    named = _either(_whole(stem, sure, site), _unix(stem), site) or _split(folders, stem, site)
    if named:
        return named
    undated = _clock_alone(stem, site)
    if not (undated and undated.span and undated.span <= MAX_SPAN_SECONDS) and (named := _whole(stem, days, site)):
        return named
    of_folder = _of_folder(path.parent, site)
    return PathFacts(time=of_folder.time, is_of_folder=True) if of_folder and of_folder.time else undated


def _of_folder(folder: Path, site: tzinfo) -> PathFacts | None:
    if _clock_alone(folder.name, site):
        return _split(folder.parent.name, folder.name, site)
    return _whole(folder.name, [day for day in dates_in(folder.name) if not day.is_short], site) or _unix(folder.name)


def _either(written: PathFacts | None, unix: PathFacts | None, site: tzinfo) -> PathFacts | None:
    """Choose between a written time and a Unix time in one name. The written one wins, with a warning if they clash.

    The Unix time may be that of the recording's start, of its end or of a download.
    """
    if not (written and written.time and unix and unix.time):
        return written or unix
    lead = (unix.time - written.time.replace(tzinfo=written.time.tzinfo or site)).total_seconds()
    if -60 <= lead < MAX_SPAN_SECONDS - 60:
        return written
    other = f"{unix.time.astimezone(site):%Y-%m-%d %H:%M:%S}"
    return replace(written, doubt=f"the name also holds a Unix time, {other}, which was not taken: check the time zone")


def _narrowed(day: DateMatch, known: set[date]) -> DateMatch:
    """Keep the readings of an ambiguous date that are among the `known` dates, if any is."""
    return replace(day, readings=tuple(reading for reading in day.readings if reading in known) or day.readings)


def _clock_after(day: DateMatch, text: str, site: tzinfo) -> TimeMatch | None:
    between = _BETWEEN.match(text, day.end)
    clock = time_at(text, between.end(), site) if between else None
    if clock is None or clock.has_seconds:
        return clock
    # Four digits after a date are as often a counter, which starts at 0001.
    is_counter = not clock.is_marked and clock.time.hour == 0 and text[day.end] != "T"
    return None if day.is_short or is_counter else clock


def _whole(text: str, days: list[DateMatch], site: tzinfo) -> PathFacts | None:
    """Parse a date and a time of day that stand together in one name."""
    timed = [(day, clock) for day in days if (clock := _clock_after(day, text, site))]
    for day, clock in sorted(timed, key=lambda each: (each[0].is_short, not each[1].has_seconds, each[0].start)):
        if _IN_UTC.fullmatch(text[: day.start]) and not clock.time.tzinfo:
            clock = replace(clock, time=clock.time.replace(tzinfo=zone_named("UTC")))
        return _named(day, clock, text[: day.start], text, site)
    for day in days:  # The time of day may come first.
        for place in _number_starts(text[: day.start]):
            first = time_at(text[: day.start], place, site)
            if first and first.has_seconds and not day.is_short and _BETWEEN.fullmatch(text, first.end, day.start):
                return _named(day, replace(first, end=day.end), text[:place], text, site)
    return None


def _named(day: DateMatch, clock: TimeMatch, before: str, text: str, site: tzinfo) -> PathFacts:
    choices = tuple(datetime.combine(reading, clock.time) for reading in day.readings)
    span, end = _span(choices[0], clock, text, site)
    camera = camera_beside(before, text[end:])
    if len(choices) == 1:
        return PathFacts(camera, choices[0], span, doubt=clock.doubt)
    return PathFacts(camera, choices[0] if day.is_likely_year_first else None, span, choices, clock.doubt)


def _span(start: datetime, clock: TimeMatch, text: str, site: tzinfo) -> tuple[float | None, int]:
    """Parse an end time that follows a start time. Returns the seconds between them, and where the text resumes."""
    if not (until := _UNTIL.match(text, clock.end)):
        return None, clock.end
    start = start.replace(tzinfo=None)
    for day in dates_in(text):
        if day.start == until.end() and (last := _clock_after(day, text, site)):
            ends = (datetime.combine(reading, last.time.replace(tzinfo=None)) for reading in day.readings)
            spans = [(end - start).total_seconds() for end in ends]
            return min((span for span in spans if span >= 0), default=None), last.end
    last = time_at(text, until.end(), site)
    if last and last.has_seconds and (last.is_marked or last.end - until.end() == 6):
        span = (datetime.combine(start, last.time.replace(tzinfo=None)) - start).total_seconds() % 86400
        # Six digits that are not soon after the start are a counter. 000000 is Reolink's for an unfinished file.
        if last.is_marked or (span <= MAX_SPAN_SECONDS and (last.time.hour or span <= 600)):
            return span, last.end
    return None, clock.end


def _unix(stem: str) -> PathFacts | None:
    if not (first := _UNIX.search(stem)):
        return None
    until = _UNTIL.match(stem, first.end())
    last = _UNIX.match(stem, until.end()) if until else None
    span = int(last[1]) - int(first[1]) if last and last[1] >= first[1] else None
    before = re.sub(r"^\d\dM\d\dS", "", stem[: first.start()])  # Xiaomi repeats the minute and second.
    camera = camera_beside(before, stem[(last or first).end() :])
    return PathFacts(camera, datetime.fromtimestamp(int(first[1]), zone_named("UTC")), span)


def _number_starts(text: str) -> list[int]:
    return [match.start() for match in re.finditer(r"(?<!\d)\d", text)]


def _split(folders: str, stem: str, site: tzinfo) -> PathFacts | None:
    """Parse a date that is in the folders, with a time of day that is in the name or spread over both."""
    path = f"{folders}/{stem}"
    days = [day for day in dates_in(path) if day.end <= len(folders) or _is_whole_in_name(day, path)]
    days = [day for day in days if not day.is_short or _fills_folders(day, path)]
    for day in sorted(days, key=lambda day: (day.is_short, day.start if day.is_short else -day.start)):
        if named := _after_folders(day, folders, stem, site):
            return named
    return None


def _after_folders(day: DateMatch, folders: str, stem: str, site: tzinfo) -> PathFacts | None:
    path = f"{folders}/{stem}"
    if day.is_short and path[: day.start].endswith(f"{day.readings[0]:%y-%m}/"):
        day = replace(day, readings=day.readings[:1])  # The folder above it is its month.
    if day.end > len(folders):
        clock = _clock_after(day, path, site)
        return _named(day, clock, "", path, site) if clock else None
    below = folders[day.end :]
    for place in _number_starts(stem):
        clock = time_at(stem, place, site)
        if clock and clock.has_seconds and (clock.is_marked or _is_no_counter(clock, stem, place, below.split("/"))):
            return _named(day, clock, stem[:place], stem, site)
    for form in _SPLIT_CLOCKS:
        if match := form.fullmatch(path[day.end :]):
            fields = match.groupdict()
            at = time(int(fields["hour"]), int(fields["minute"]), int(fields.get("second") or 0))
            named = _named(day, TimeMatch(at, 0), "", fields.get("after") or "", site)
            return replace(named, camera=fields.get("camera") or named.camera)
    # Two numbers are an hour and a minute, unless a folder may hold the hour.
    clock = None if re.search(r"(?<![^/])\d", below) else time_at(stem, 0, site)
    if clock and clock.is_marked and not stem[clock.end :].strip("-_ ")[:1].isdigit():
        return _named(day, clock, "", stem, site)
    return None


def _is_whole_in_name(day: DateMatch, path: str) -> bool:
    """Whether a date that begins in the folders ends in the name, as in 2026/07/14_220307.mp4."""
    return "/" in path[day.start : day.end] and not day.is_short


def _fills_folders(day: DateMatch, path: str) -> bool:
    return path[day.start - 1 : day.start] in ("", "/") and path[day.end : day.end + 1] == "/"


def _is_no_counter(clock: TimeMatch, stem: str, place: int, folders: list[str]) -> bool:
    """Whether bare digits are a time of day and not a counter. `folders` are those below the date."""
    digits = re.match(r"(\d{6,})([-_]\d{6}(?!\d))?", stem[place:])
    if not digits or digits[1] in folders:  # ZoneMinder names a file and its folder after the event's number.
        return False
    if f"{clock.time.hour:02}" in folders:
        return True
    is_serial = len(digits[1]) > 6 or _COUNTED.search(stem[:place])
    return not is_serial and bool(clock.time.hour or digits[2])  # A counter begins with 00.


def _clock_alone(stem: str, site: tzinfo) -> PathFacts | None:
    """Parse a name that begins with a time of day and has no date. It can still give a camera and a span."""
    clock = time_at(stem, 0, site)
    if not (clock and clock.is_marked and clock.has_seconds):
        return None
    named = _named(DateMatch((date.min,), 0, 0), clock, "", stem, site)
    return PathFacts(named.camera, span=named.span)
