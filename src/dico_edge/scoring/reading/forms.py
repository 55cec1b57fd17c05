"""Rewrites the fields of a form as prose: "Jacket: red" is "red jacket", and "hat: no" is "no hat"."""

import re
from dataclasses import dataclass

from dico_edge.scoring.reading.editing import Edit, LeftOut, edited
from dico_edge.scoring.reading.terms import ANY_GARMENT, Term, run_of_qualities, split_terms

# Labels that are no thing of the vocabulary, with the thing that each stands for.
_GARMENT_LABELS = {"upper": "top", "torso": "top", "lower": "bottoms", "bottom": "bottoms", "legs": "bottoms"}
_GARMENT_LABELS |= {"feet": "shoes"}
_EMPTY_LABELS = ("sex", "gender", "description", "desc")  # Their values say it all.
_OTHER_LABELS = ("age", "height", "build", "weight", "eyes", "other", "notes")
_SEPARATOR = re.compile(
    r"(?i)(?: (?:body|clothing|garment))?(?: colou?r)?[ \t]*"
    r"(?:(?P<colon>[:=])(?:\s*\n(?![^\n]*[:=]))?|"
    r"(?P<verb>(?:is|are|was|were)(?=n['\u2019]?t\b| not\b))|(?<=\s)[-\u2013\u2014]|-\s|[(?]|)[ \t]*"
)
_VALUE_END = re.compile(r"[,;.!|\n)]|\s/\s|\s-\s|$")
_UNKNOWN = (
    r"unknown|unk|u|n/[ak]|na|\?+|unsure|unclear|maybe|possibly|tbc|not (?:sure|known|seen|visible|noted|stated|given)"
)
_NO = r"none(?: seen| visible)?|no|n|nil|nope|false|0|absent|negative|not (?:worn|carried|present)"
_ANSWER = re.compile(rf"(?i)(?:(?P<unknown>{_UNKNOWN})|(?P<no>{_NO})|(?P<yes>yes|y|true))(?![\w'/-])\s*")
_NOT = re.compile(r"(?i)(?:not|n['\u2019]?t|non)[ -]")


@dataclass(frozen=True)
class _Field:
    """A label and its value, and the prose that replaces them. The prose is empty if the value is "unknown"."""

    place: int  # Of the label, among the terms.
    end: int
    prose: str
    is_answer: bool = False  # The value is yes, no or unknown.
    has_colon: bool = True


def _answered(label: str, value: str, *, has_colon: bool) -> tuple[str, str] | None:
    """Read a value of yes, no or unknown. Return the prose, and the rest of the value, which is about other things."""
    answer = _ANSWER.match(value)
    if answer is None:
        return None
    rest = value[answer.end() :]
    if rest and not (has_colon and any(term.thing for term in split_terms(rest))):  # "Top: no sleeves"
        return None
    return ("" if answer["unknown"] else f"no {label}" if answer["no"] else label), rest


def _described(label: str, value: str, *, has_colon: bool) -> str | None:
    """Read a value of colours and qualities. After a colon it may say more, or name the garment itself."""
    denial = _NOT.match(value)
    prefix, value = ("not ", value[denial.end() :]) if denial else ("", value)
    terms = split_terms(value)
    last = run_of_qualities(terms, 0, 1)
    following = terms[last + 1] if last + 1 < len(terms) else None
    if following and following.thing:
        labelled = split_terms(label)[-1]
        names_it = labelled.text in ANY_GARMENT or (labelled.thing and labelled.thing.part == following.thing.part)
        return prefix + value if has_colon and names_it else None
    if last < 0 or not (has_colon or (following is None and any(term.colour for term in terms))):
        return None
    return f"{prefix}{value[: terms[last].end]} {label}{value[terms[last].end :]}"


def _field_at(text: str, terms: list[Term], place: int, limit: int) -> _Field | None:
    """Read the field whose label is this term, if it is one. Its value ends at `limit` at the latest."""
    term = terms[place]
    is_thing = term.thing is not None and term.thing.part != "person"
    if not (is_thing or term.text in (*_GARMENT_LABELS, *_EMPTY_LABELS, *_OTHER_LABELS)):
        return None
    separator = _SEPARATOR.match(text, term.end, limit)
    value_end = separator and _VALUE_END.search(text, separator.end(), limit)
    assert separator and value_end  # Both match the empty string.
    has_colon, value = bool(separator["colon"]), text[separator.end() : value_end.start()].rstrip()
    if not (is_thing or has_colon):
        return None
    end = separator.end() + len(value)
    if term.text in _OTHER_LABELS:
        return _Field(place, end, text[term.start : end])
    if term.text in _EMPTY_LABELS:
        return _Field(place, end, "" if re.fullmatch(f"(?i){_UNKNOWN}", value) else value)
    label = _GARMENT_LABELS.get(term.text, text[term.start : term.end])
    closes = int("(" in separator[0] and text[end : end + 1] == ")")
    if answer := _answered(label, value, has_colon=has_colon):
        prose, rest = answer
        return _Field(place, len(text[: end - len(rest)].rstrip()) + closes, prose, True, has_colon)
    if has_colon and not value and not text[end:limit].strip().startswith(("-", "*")):
        return _Field(place, end, "")
    described = None if "?" in separator[0] else _described(label, value, has_colon=has_colon)
    return _Field(place, end + closes, described, False, has_colon) if described else None


def as_prose(text: str) -> tuple[str, list[LeftOut]]:
    """Rewrite each field. Those whose value is unknown are left out."""
    terms, fields, limit = split_terms(text), [], len(text)
    for place in reversed(range(len(terms))):  # A value ends where the next label begins.
        if terms[place].end <= limit and (field := _field_at(text, terms, place, limit)):
            fields.append(field)
            limit = terms[place].start
    edits, left_out, reached = [], [], 0
    for field in reversed(fields):
        start, prose = terms[field.place].start, field.prose
        first = terms[run_of_qualities(terms, field.place - 1, -1)].start
        if reached <= first < start and "\n" not in text[first:start]:  # The label has a colour of its own.
            if field.is_answer:  # "black hat: no"
                label = text[start : terms[field.place].end]
                start, prose = first, prose.replace(label, text[first:start] + label)
            elif not field.has_colon:  # In "red jacket blue, ..." the second colour is of something else.
                continue
        if not prose:
            left_out.append(LeftOut(text[start : field.end].strip(), "doubt"))
        runs_on = prose and re.match(r"[ \t]*\w", text[field.end :])
        edits.append(Edit(start, field.end, prose + "," if runs_on else prose))
        reached = field.end
    return edited(text, edits), left_out
