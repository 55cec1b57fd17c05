"""Turns the time and the cameras that a description names into a search's filters."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import datetime

from dico_edge.base.errors import UsageError
from dico_edge.scoring.reading import is_in_another_language
from dico_edge.scoring.reading.editing import Edit, edited
from dico_edge.scoring.reading.terms import Term, split_terms
from dico_edge.scoring.vocabulary import vocabulary
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.time_phrases import find_time_phrases, read_period

_HIDDEN = "\0"  # Stands for each character that has been read already.
_QUOTED = re.compile(r'(?<!\w)["\u201c][^"\u201c\u201d]+["\u201d]')
_CAMERA = r"(?:camera|cam|cctv)"
_PLACE_LEAD = re.compile(
    rf"(?i)(?:\b(?:(?:last )?seen |spotted )?(?:at|on|in|by|near|from|outside|inside|around|through|via)\s+|@\s*|"
    rf"\b(?:location|place|where)\s*[:=]\s*)(?:the\s+)?(?:{_CAMERA}\s*)?$|\b{_CAMERA}\s*[:=#]?\s*$"
)
_NEXT_PLACE = re.compile(r"(?i)\s*(?:,|/|&|,? ?(?:or|and|to|then))\s*(?:the\s+)?")
_DENIED_OR_DOUBTED = re.compile(
    r"(?i)\b(?:not|never|except|\w+n['\u2019]t|maybe|possibly|poss|perhaps|(?:not sure|unsure)(?: if| whether)?)"
    r"(?: (?:it|he|she|was|seen))*\s+$"
)


@dataclass(frozen=True)
class TextFilters:
    """A request with the filters that its description names, and without the words that named them."""

    request: SearchRequest
    period_words: list[str] = field(default_factory=list)  # As they were typed. Empty if they set no filter.
    camera_words: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    """Where a text names a camera, with the words that lead to it: "at the gate"."""

    start: int
    end: int
    cameras: list[str]


def _hidden(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + _HIDDEN * (end - start) + text[end:]
    return text


def _name_parts(camera: str) -> tuple[str, ...]:
    """ "Loading-bay", "loading_bay" and "loading bay" are one name, and so are "cam3" and "cam 03"."""
    return tuple(part.lstrip("0") or "0" for part in re.findall(r"[^\W\d_]+|\d+", camera.lower()))


def _is_common_word(parts: tuple[str, ...]) -> bool:
    """A camera called "back", "red" or "2" is meant only where the text says "camera"."""
    known = vocabulary().known
    return all(part.isdigit() or len(part) == 1 for part in parts) or all(part in known for part in parts)


def _names_in(text: str, cameras: Collection[str]) -> list[_Place]:
    """Find the cameras' names, the longest first."""
    by_parts: dict[tuple[str, ...], list[str]] = {}
    for camera in sorted(cameras):
        by_parts.setdefault(_name_parts(camera), []).append(camera)
    found = []
    for parts in sorted(filter(None, by_parts), key=lambda parts: -len("".join(parts))):
        words = [_CAMERA if re.fullmatch(_CAMERA, part) else "0*" * part.isdigit() + part for part in parts]
        if not all(word == _CAMERA or part in text.lower() for word, part in zip(words, parts, strict=True)):
            continue
        name = r"[\W_]{0,3}".join(words)
        named = rf"{_CAMERA}[\s:=#]*{name}|{name}\s{_CAMERA}"
        pattern = named if _is_common_word(parts) else f"{named}|{name}"
        spans = [
            match.span() for match in re.finditer(rf"(?i)(?<![\w-])(?:{pattern})(?![\w']|[-:]\w|\s?[ap]m\b)", text)
        ]
        found += [_Place(*span, by_parts[parts]) for span in spans]
        text = _hidden(text, spans)
    return sorted(found, key=lambda place: place.start)


def _ends_an_item(term: Term) -> bool:
    return bool(term.thing) or term.text in vocabulary().short_for or not term.text.isalpha()


def _places(text: str, names: list[_Place]) -> list[_Place]:
    """Keep the names that say where the person was: not "a yard broom", "the north gate" or "gate 7"."""
    places: list[_Place] = []
    for name in names:
        before, after = text[: name.start], text[name.end :]
        following, preceding = split_terms(after.split(_HIDDEN)[0])[:1], split_terms(before.split(_HIDDEN)[-1])[-1:]
        says_camera = re.search(rf"(?i)\b{_CAMERA}", text[name.start : name.end])
        is_worn = any(term.thing and term.thing.part != "person" for term in following)  # "in a school uniform"
        if not says_camera and (is_worn or re.match(r" \d{1,2}\b(?! ?(?:y|ft|'))", after)):
            continue
        if places and _NEXT_PLACE.fullmatch(text, places[-1].end, name.start):
            places[-1] = _Place(places[-1].start, name.end, places[-1].cameras + name.cameras)
        elif lead := _PLACE_LEAD.search(before):
            places.append(replace(name, start=lead.start()))
        elif says_camera or all(map(_ends_an_item, preceding)):
            places.append(name)
    return places


def _joined(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the spans that only spaces or a word such as "to" stand between."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and re.fullmatch(r"(?i)[\s,\u2013-]*(?:(?:to|and|or)\s+)?", text[joined[-1][1] : start]):
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _quoted(words: list[str]) -> str:
    return ", ".join(f'"{each}"' for each in words)


def _with_hedges(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Extend each span over a "not" or a "maybe" before it."""
    return [
        (hedge.start() if (hedge := _DENIED_OR_DOUBTED.search(text[:start])) else start, end) for start, end in spans
    ]


def with_text_filters(request: SearchRequest, cameras: Collection[str], clock: Callable[[], datetime]) -> TextFilters:
    """`cameras` are those that exist. `clock` gives the time now, in the zone that the search's times are read in."""
    text = request.text
    if text is None or not request.text_filters or is_in_another_language(text):
        return TextFilters(request)
    # What is in quotes is printed on the clothes, unless the quotes are round the whole description.
    visible = _hidden(text, [match.span() for match in _QUOTED.finditer(text) if match[0] != text.strip()])
    names = _names_in(visible, cameras)
    times = find_time_phrases(_hidden(visible, [(name.start, name.end) for name in names]))
    time_spans = _joined(text, [match.span() for match in times])
    places = _places(_hidden(visible, time_spans), names)
    place_spans = [(place.start, place.end) for place in places]
    time_cuts, place_cuts = _with_hedges(text, time_spans), _with_hedges(text, place_spans)
    period_words, camera_words = ([text[start:end] for start, end in cuts] for cuts in (time_cuts, place_cuts))
    warnings = []

    def unused(words: list[str], why: str) -> list[str]:
        warnings.append(f"{_quoted(words)} sets no filter. {why}")
        return []

    hedged = "It is denied or in doubt."
    if times and (request.since or request.until or request.between):
        period_words = unused(period_words, "The period that was given apart from the description is used.")
    elif time_cuts != time_spans:
        period_words = unused(period_words, hedged)
    elif times:
        now = clock()
        try:
            period = read_period(times, now)
        except UsageError as error:
            period_words = unused(period_words, str(error))
        else:
            warnings += period.notes
            request = replace(request, since=period.since, until=period.until, between=period.between)
            period_words = period_words if period.since or period.until or period.between else []
    if places and (request.camera or (request.zone and "," not in request.zone)):  # A named zone brings its camera.
        camera_words = unused(camera_words, "The cameras that were chosen apart from the description are used.")
    elif place_cuts != place_spans:
        camera_words = unused(camera_words, hedged)
    elif places:
        request = replace(request, camera=[camera for place in places for camera in place.cameras])
    elif names and not request.camera:
        unused([text[name.start : name.end] for name in names], f'For that camera, write "on {names[0].cameras[0]}".')
    rest = edited(text, [Edit(*span) for span in (*time_cuts, *place_cuts)], with_lead_ins=True)
    return TextFilters(replace(request, text=rest), period_words, camera_words, warnings)
