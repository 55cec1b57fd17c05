"""Finds the period that a description names, such as "yesterday after 10pm" or "in the last 2 hours"."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta

from dico_edge.base.errors import UsageError
from dico_edge.base.times import parse_bound, parse_clock, parse_duration, parse_hours

MARGIN = timedelta(minutes=30)  # On either side of "at 3pm", since witnesses round their times.
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_NO_DAY = datetime(2000, 1, 1)  # Where times are placed when the description names no day.
# In hours after midnight. They overlap, since people draw the lines differently.
_PARTS_OF_DAY = {"": (0, 24), "morning": (0, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 30)}
_SINCE, _AFTER, _UNTIL, _AROUND = "since", "after", "until", "around"
_RELATIONS = {"since": _SINCE, **dict.fromkeys(("after", "from", "between"), _AFTER)}
_RELATIONS |= dict.fromkeys(("before", "until", "till", "til", "by", "up to"), _UNTIL)
_JOINS = r"to|and|until|till|til|[-\u2013]"

_HALF = r"\s?[ap](?:m\b|\.m\b\.?)"
_FOUR_DIGITS = r"(?:[01]\d|2[0-3])[0-5]\d"
_CLOCK = (
    rf"(?:\d{{1,2}}(?:[:.]?\d\d)?{_HALF}|(?:\d{{1,2}}[:h]\d\d(?::\d\d)?|{_FOUR_DIGITS}(?=\s?h(?:rs?|ours)?\b))"
    r"(?:\s?h(?:rs?|ours)?)?\b|(?:12 )?(?:noon|midday|midnight)\b(?![ -](?:blue|black|green)))"
)
_NUMBER = rf"(?:{_FOUR_DIGITS}|\d{{1,2}}(?:[:.]\d\d)?)\b"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may(?! (?:have|be|not|or)\b)|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY = "|".join(_WEEKDAYS)
_ORDINAL = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = (
    rf"\d{{4}}-\d\d-\d\d|\d{{1,2}}[-/.]\d{{1,2}}[-/.](?:20)?\d\d|(?<=\bon )\d{{1,2}}/\d{{1,2}}|"
    rf"(?:{_ORDINAL} (?:of )?{_MONTH}|{_MONTH} {_ORDINAL}(?![:.]\d|{_HALF}))(?:,? 20\d\d(?! ?h))?"
)
_COUNTS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "ten": 10, "twenty": 20}
_COUNTS |= {"fifteen": 15, "thirty": 30, "twelve": 12}
_COUNT = rf"(?:\d{{1,4}}(?:\.\d)?\s?|(?:half an|{'|'.join(_COUNTS)}) )"
_UNIT = r"(?:min(?:ute)?s?|h(?:ou)?rs?|h|days?|weeks?)"
_PART = "morning|afternoon|evening|night"
# A number with no am or pm is a time only where its clause ends, or a day follows: not in "after 2 men left".
_ENDS = rf"(?=\s*(?:$|[,;!?)]|\.(?!\d)|(?:yesterday|today|tonight|last|this|on|at|in|near|{_WEEKDAY})\b))"
_PIECE = re.compile(
    rf"(?ai)(?<![\w:'/])(?<!\d\.)(?:(?P<relation>{'|'.join(_RELATIONS)})\s+)?"
    r"(?:(?:(?:at|on|around|about|approx\.?|approximately|roughly|during|the|time:|date:)\s+|[@~]\s*){0,3})(?:"
    rf"(?P<day>(?:(?:{_WEEKDAY}),? (?:the )?)?(?P<date>{_DATE})|day before yesterday|yesterday|y'?day|today|tonight|"
    rf"overnight|last(?= night)|this(?= (?:{_PART}))|(?:last |this )?(?:{_WEEKDAY})|"
    rf"(?:(?<=\bon )|last )(?:mon|tues?|wed|thu|thurs|fri|sat|sun)|{_COUNT}days? ago)\b"
    rf"(?: (?:in the |at )?(?P<part>{_PART})\b)?"
    rf"|(?P<start>{_CLOCK}|{_NUMBER})\s*(?:{_JOINS})\s*(?P<end>{_CLOCK})"
    rf"|(?P<vague>(?:last|this) (?:week(?:end)?|month)(?<!the last week)|(?:a )?(?:few|couple of) {_UNIT} ago)\b"
    rf"|(?:(?:in|within|over|for) )?(?:the )?(?:last|past) (?P<recent>(?:{_COUNT}|half )?{_UNIT})\b"
    rf"|(?P<ago>{_COUNT}{_UNIT}) ago\b"
    rf"|(?P<clock>{_CLOCK})(?: (?P<onwards>onwards?))?"
    rf"|(?:in the |(?<=\bat ))(?P<hours>{_PART})\b(?! (?:gown|dress|suit|coat|shirt|club))"
    rf"|(?P<number>{_NUMBER})(?:\s*(?:{_JOINS})\s*(?P<last>{_NUMBER}))?(?:(?P<oclock> o'?clock)|{_ENDS})"
    r")"
)
_JOIN = re.compile(rf"(?i)\s*(?:{_JOINS})\s*")


@dataclass(frozen=True)
class NamedPeriod:
    """A period in the form of a search's arguments, with anything that was assumed in reading it."""

    since: str | None = None
    until: str | None = None
    between: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Clock:
    relation: str
    words: str


def find_time_phrases(text: str) -> list[re.Match[str]]:
    """Find the days and times in a text. Ages, heights and counts are not among them."""
    matches = list(_PIECE.finditer(text))
    has_day = any(match["day"] for match in matches)

    def is_time(match: re.Match[str]) -> bool:
        if not match["number"] or match["oclock"]:
            return True
        lead = text[match.start() : match.start("number")].lower().split()
        if all(len(number) == 4 and number.isdigit() for number in filter(None, match.group("number", "last"))):
            return bool(lead or has_day or match["last"])
        is_hour = all(float(number.replace(":", ".")) < 24 for number in filter(None, match.group("number", "last")))
        if match["last"]:  # "Between 9 and 11" may be an age.
            return is_hour and has_day and bool(lead) and not re.search(r"(?i)\baged?\W*$", text[: match.start()])
        return is_hour and bool({"after", "before", "since", "until", "till", "at"}.intersection(lead))

    return [match for match in matches if is_time(match)]


def _duration(words: str) -> timedelta:
    words = re.sub(r"^half (?:an )?", "0.5 ", words.lower())
    first, _, rest = words.partition(" ")
    words = f"{_COUNTS[first]} {rest}" if first in _COUNTS else words if words[0].isdigit() else f"1 {words}"
    return timedelta(seconds=parse_duration(words))


def _window(match: re.Match[str], now: datetime) -> tuple[datetime, datetime, datetime]:
    """Return a named day's midnight, and the first and last minutes of the part of it that was named."""
    words, part = (match["date"] or match["day"]).lower(), (match["part"] or "").lower()
    if words in ("tonight", "overnight"):
        words, part = "today" if words == "tonight" and now.hour >= _PARTS_OF_DAY["night"][1] - 24 else "last", "night"
    words = {"last": "yesterday", "yday": "yesterday", "y'day": "yesterday", "this": "today"}.get(words, words)
    if words == "day before yesterday" or words.endswith(" ago"):
        day = (now - (_duration(words.removesuffix(" ago")) if words.endswith(" ago") else 2 * _DAY)).date()
    else:
        last = "last " * words.startswith("last ")
        words = next((last + name for name in _WEEKDAYS if name.startswith(words.split()[-1])), words)
        assert now.tzinfo
        day = datetime.fromtimestamp(parse_bound(words, now.tzinfo, end=False, now=now), now.tzinfo).date()
    midnight, (first, after) = datetime.combine(day, time()), _PARTS_OF_DAY[part]
    return midnight, midnight + timedelta(hours=first), midnight + timedelta(hours=after) - _MINUTE


def _plain_clock(words: str) -> str:
    """Write a time of day as `parse_clock` takes it."""
    words = re.sub(r"\s?h(?:rs?|ours)?$|(?<=[apm])\.", "", words.lower())
    words = re.sub(r"(?:12 )?(?:noon|midday)", "12pm", re.sub(r"(?:12 )?midnight", "00:00", words))
    return re.sub(r"^(\d{1,2})(\d\d)(?!\d)", r"\1:\2", words)


def _clocks(match: re.Match[str], relation: str) -> list[_Clock]:
    start, end = match["start"] or match["number"] or match["clock"], match["end"] or match["last"]
    if not end:
        return [_Clock(_AFTER if match["onwards"] else relation, _plain_clock(start))] if start else []
    ends = [_plain_clock(start), _plain_clock(end)]
    if "m" in "".join(ends):  # The "1" of "1-3pm" takes its half of the day from the other end.
        ends = [f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}" for seconds in parse_hours("-".join(ends))]
    return [_Clock(_AFTER, ends[0]), _Clock(_UNTIL, ends[1])]


class _PeriodReader:
    """Combines the days and times of one description. It works in clock time, and the filter applies the zone."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self.notes: list[str] = []

    def _moment(self, clock: _Clock, midnight: datetime, first: datetime, last: datetime) -> datetime | None:
        """Place a time of day in a window. None if it could be before or after noon."""
        at = parse_clock(clock.words)
        moment = datetime.combine(midnight, at)
        either = [moment]
        if 1 <= at.hour <= 12 and not re.search("^0|m", clock.words):
            either.append(moment + timedelta(hours=12 if at.hour < 12 else -12))
        inside = [each + days for each in either for days in (0 * _DAY, _DAY) if first <= each + days <= last]
        if moment == first and last - first > _DAY / 2 and clock.relation != _UNTIL and midnight.year != _NO_DAY.year:
            self.notes.append(f"Midnight was read as the start of {midnight:%Y-%m-%d}.")
        if len(inside) == 1:
            return inside[0]
        if len(either) > 1 and ":" not in clock.words:
            self.notes.append(f'"{clock.words}" could be am or pm, so it filters nothing. Add am or pm.')
            return None
        if len(either) > 1:
            self.notes.append(f'"{clock.words}" was read as {moment:%H:%M} on the 24-hour clock.')
        return moment + _DAY if last.date() > midnight.date() and at.hour < 12 else moment

    def ends(self, day: re.Match[str] | None, clocks: list[_Clock]) -> tuple[datetime, datetime] | None:
        """Narrow a day, or a part of one, by times of day. None if neither says anything."""
        if day and day["day"]:
            midnight, first, last = _window(day, self._now)
        else:
            midnight = _NO_DAY
            opens, closes = _PARTS_OF_DAY[day["hours"].lower() if day else ""]
            first, last = midnight + timedelta(hours=opens), midnight + timedelta(hours=closes) - _MINUTE
        start, end = first, last
        placed = [(each.relation, moment) for each in clocks if (moment := self._moment(each, midnight, first, last))]
        for relation, moment in placed:
            if relation == _AROUND:
                start, end = moment - MARGIN, moment + MARGIN
            elif relation == _UNTIL:
                end = moment + _DAY if moment <= start and (len(placed) > 1 or moment == midnight) else moment
            else:
                start = moment
        return (start, end) if day or placed else None

    def read(self, matches: list[re.Match[str]]) -> NamedPeriod:
        if any(match["vague"] for match in matches):
            raise UsageError("It could mean several periods.")
        relations = [_relation(match, matches) for match in matches]
        if any(match["recent"] or match["ago"] for match in matches):
            return self._counted_back(matches, relations[0])
        days = [place for place, match in enumerate(matches) if match["day"] or match["hours"]]
        if len(days) > 1:
            return self._across_days(matches, relations)
        day = matches[days[0]] if days else None
        of_day = relations[days[0]] if days else _AROUND
        clocks = [clock for pair in zip(matches, relations, strict=True) for clock in _clocks(*pair)]
        clocks = [replace(each, relation=of_day) if each.relation == _AROUND else each for each in clocks]
        kinds = [_AFTER if each.relation == _SINCE else each.relation for each in clocks]
        if len(kinds) > 1 and sorted(kinds) != [_AFTER, _UNTIL]:
            raise UsageError("It names more than one time.")
        if not (ends := self.ends(day, clocks)):
            return NamedPeriod()
        start, end = ends
        is_open = _UNTIL not in kinds and (of_day in (_SINCE, _AFTER) or any(c.relation == _SINCE for c in clocks))
        if not (day and day["day"]):
            return NamedPeriod(since=f"{start:%H:%M}") if is_open else self._every_day(start, end, kinds)
        if not clocks and day["relation"] and day["relation"].lower() in ("after", "before"):  # Not that day itself.
            start, end = end + _MINUTE, start - _MINUTE
        return _period(None if of_day == _UNTIL else start, None if is_open else end)

    def _every_day(self, start: datetime, end: datetime, kinds: list[str]) -> NamedPeriod:
        dusk, dawn = _PARTS_OF_DAY["night"]
        if kinds == [_AFTER] and not dawn - 24 <= start.hour < dusk:
            end = end.replace(hour=dawn - 24, minute=0)
        self.notes.append("The description names no day, so those hours of every day were searched.")
        return NamedPeriod(between=f"{start:%H:%M}-{end:%H:%M}")

    def _counted_back(self, matches: list[re.Match[str]], relation: str) -> NamedPeriod:
        match, *others = matches
        if others:
            raise UsageError("It names more than one time.")
        length = _duration(match["recent"] or match["ago"])
        # Counted in elapsed time, which differs from clock time on the nights when clocks change.
        if match["recent"] or relation in (_SINCE, _AFTER):
            return NamedPeriod(since=self._earlier(length))
        if relation == _UNTIL:
            return NamedPeriod(until=self._earlier(length))
        margin = max(MARGIN, length / 4)
        return NamedPeriod(self._earlier(length + margin), self._earlier(length - margin))

    def _earlier(self, length: timedelta) -> str:
        moment = datetime.fromtimestamp(self._now.timestamp() - length.total_seconds(), self._now.tzinfo)
        return moment.isoformat(timespec="seconds")

    def _across_days(self, matches: list[re.Match[str]], relations: list[str]) -> NamedPeriod:
        """Read "from Monday 10pm to Tuesday 2am"."""
        split = relations.index(_UNTIL) if _UNTIL in relations else 0
        ends: list[datetime] = []
        for side, relation in ((matches[:split], _AFTER), (matches[split:], _UNTIL)):
            days = [match for match in side if match["day"]]
            clocks = [clock for match in side for clock in _clocks(match, relation)]
            if len(days) != 1 or len(clocks) > 1:
                raise UsageError("It names more than one day.")
            ends += self.ends(days[0], clocks) or ()
        return _period(ends[0], ends[-1])


def _relation(match: re.Match[str], matches: list[re.Match[str]]) -> str:
    """Tell whether a day or time begins a period, ends it, or is its middle."""
    text = match.string
    if match["relation"]:
        return _RELATIONS[match["relation"].lower()]
    if any(_JOIN.fullmatch(text, other.end(), match.start()) for other in matches):
        return _UNTIL
    return _AFTER if any(_JOIN.fullmatch(text, match.end(), other.start()) for other in matches) else _AROUND


def _period(start: datetime | None, end: datetime | None) -> NamedPeriod:
    if start and end and start > end:
        raise UsageError("It would end before it begins.")
    since, until = (f"{moment:%Y-%m-%d %H:%M}" if moment else None for moment in (start, end))
    return NamedPeriod(since, until)


def read_period(matches: list[re.Match[str]], now: datetime) -> NamedPeriod:
    """Combine what `find_time_phrases` found. `now` is in the search's zone.

    Raises `UsageError` if the words name no single period.
    """
    reader = _PeriodReader(now)
    return replace(reader.read(matches), notes=tuple(reader.notes))
