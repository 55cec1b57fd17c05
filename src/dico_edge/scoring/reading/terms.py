"""Splits a text into terms, and groups the terms into phrases such as "red jacket"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from dico_edge.scoring.vocabulary import Thing, Words, vocabulary

CLOTHES = "clothes"  # The part of a colour with no garment, as in "a man in red".
TOKEN = re.compile(r"(?i)\bw/o?(?!\w)|\w+(?:['\u2019]\w+)?|[,.;:!?&/()]")
_MAX_NAME_WORDS = 3  # The longest name of a thing or a colour in the vocabulary.
JOINERS = ("and", "or", ",", "&", "/")
ANY_GARMENT = ("clothes", "clothing", "outfit", "attire")
T = TypeVar("T")


@dataclass(frozen=True)
class Phrase:
    """One thing that a description mentions, such as "red jacket". `wanted` is False for an exclusion."""

    text: str
    part: str
    kind: str | None  # None for a colour by itself.
    colours: tuple[str, ...] = ()
    wanted: bool = True
    age: str | None = None  # Of a person: one of the ages in ages.py, if the description gives any.


@dataclass(frozen=True)
class Term:
    """A word, or the words of one name, and where it stands in the text."""

    text: str
    start: int
    end: int
    thing: Thing | None = None
    colour: str | None = None
    denied: bool = False  # A negated quality, whose noun is still wanted: "tall" in "a not tall man".

    @property
    def describes(self) -> bool:
        return not (self.thing or self.denied) and (self.colour is not None or self.text in vocabulary().qualities)


@dataclass(frozen=True)
class PhraseSpan:
    """A phrase, and its first and last terms."""

    phrase: Phrase
    first: int
    last: int


def plain_word(token: str) -> str:
    return token.lower().replace("\u2019", "'").removesuffix("'s")


def _name_at(words: list[str], place: int, names: Mapping[Words, T]) -> tuple[T | None, int]:
    """Find the longest of `names` that begins at word number `place`. Return its value and its length in words."""
    for length in range(min(_MAX_NAME_WORDS, len(words) - place), 0, -1):
        if found := names.get(tuple(words[place : place + length])):
            return found, length
    return None, 1


def split_terms(text: str) -> list[Term]:
    """Split a text into terms, and tag each thing, colour and negated quality."""
    tokens = list(TOKEN.finditer(text))
    words = [plain_word(token[0]) for token in tokens]
    terms, place = [], 0
    while place < len(words):
        thing, length = _name_at(words, place, vocabulary().things)
        colour, length = (None, length) if thing else _name_at(words, place, vocabulary().colours)
        start, end = tokens[place].start(), tokens[place + length - 1].end()
        terms.append(Term(" ".join(words[place : place + length]), start, end, thing, colour))
        place += length
    for place, term in enumerate(terms[:-1]):
        # Of nouns side by side the last counts: a jean jacket. But "woman jeans" and "jacket jeans" are lists.
        following = terms[place + 1].thing
        if term.thing and following and (term.thing.part == following.part or term.text in vocabulary().qualities):
            terms[place] = replace(term, thing=None, text="plain")
    for place in range(1, len(terms)):
        before, term = terms[place - 1], terms[place]
        is_detail = before.text in vocabulary().negators and term.text in vocabulary().details  # "no-sleeve shirt"
        is_quality = (
            (before.text == "not" or before.denied) and term.describes and not term.colour
        )  # "not very tall man"
        if is_detail or is_quality:
            terms[place] = replace(term, denied=True)
    return terms


def _joins_qualities(terms: list[Term], place: int) -> bool:
    """Tell whether the "and" or comma at `place` joins two qualities of one thing.

    It does in "a red and white shirt", but not in "white stripes and blue jeans" or "in red, black jeans".
    """
    before = [term.text for term in terms[max(place - 2, 0) : place]]
    ends_a_phrase = bool(before) and before[-1] in vocabulary().details
    if terms[place].text == "," and before[:1] == ["in"] and terms[place - 1].colour:
        ends_a_phrase = place + 2 < len(terms) and bool(terms[place + 1].colour and terms[place + 2].thing)
    return terms[place].text in JOINERS and not ends_a_phrase


def run_of_qualities(terms: list[Term], start: int, step: int) -> int:
    """Walk from `start` in steps of 1 or -1 over the colours and qualities of one thing.

    Return the index of the last of them, or `start - step` if there is none.
    """
    reached, place = start - step, start
    while 0 <= place < len(terms):
        if terms[place].describes:
            reached = place
        elif reached == start - step or not _joins_qualities(terms, place):
            break
        place += step
    return reached


def find_spans(text: str, terms: list[Term]) -> list[PhraseSpan]:
    """Group the terms into phrases: each thing with its colours and qualities, and then colours that stand alone."""

    def words(first: int, last: int) -> str:
        return " ".join(text[terms[first].start : terms[last].end].lower().split())

    def colours(first: int, last: int) -> tuple[str, ...]:
        named = [term.colour for term in terms[first : last + 1] if term.colour]
        shades = [colour for colour in named if colour in ("dark", "light")]
        return tuple(dict.fromkeys([colour for colour in named if colour not in shades] or shades))

    spans: list[PhraseSpan] = []
    for place, term in enumerate(terms):
        if not term.thing:
            continue
        first = max(run_of_qualities(terms, place - 1, -1), spans[-1].last + 1 if spans else 0)
        while first < place and terms[first].text in JOINERS:
            first += 1
        if term.thing.part == "person":  # "A blonde woman" is of hair, and "a white man" is of nothing that is worn.
            first = max((each + 1 for each in range(first, place) if terms[each].colour), default=first)
        last, name = place, words(first, place)
        named = colours(first, place)
        if place + 1 < len(terms) and terms[place + 1].text in ("is", "are", "was", "were") and not named:
            end = run_of_qualities(terms, place + 2, 1)  # "Her hair is long and black."
            if end > place + 1 and not (end + 1 < len(terms) and terms[end + 1].thing):
                last, name, named = end, f"{words(place + 2, end)} {name}", colours(place + 2, end)
        name = re.sub(r"[ -]haired$", " hair", name)
        if term.text in ANY_GARMENT and named:  # "Red clothing" is "in red".
            name = " ".join(word for word in name.split() if word != term.text)
            spans.append(PhraseSpan(Phrase(name, CLOTHES, None, named), first, last))
        else:
            spans.append(PhraseSpan(Phrase(name, term.thing.part, term.thing.kind, named), first, last))
    taken = {place for span in spans for place in range(span.first, span.last + 1)}
    for place, term in enumerate(terms):
        if not term.colour or place in taken:
            continue
        last = place
        while last + 1 not in taken and last + 1 <= run_of_qualities(terms, place, 1):
            last += 1
        last = max(each for each in range(place, last + 1) if terms[each].colour)
        taken.update(range(place, last + 1))
        if term.text in vocabulary().hair_colours:
            spans.append(PhraseSpan(Phrase(f"{term.text} hair", "head", "hair", (term.colour,)), place, last))
        elif _is_worn(terms, place, last):
            spans.append(PhraseSpan(Phrase(words(place, last), CLOTHES, None, colours(place, last)), place, last))
    return sorted(spans, key=lambda span: span.first)


def _is_worn(terms: list[Term], first: int, last: int) -> bool:
    """Tell whether a colour that stands alone is that of clothes.

    It is in "in red" and "not wearing red", but not in "a red door" or "with red stripes".
    """
    words = vocabulary()
    before = terms[first - 1].text if first else "in"
    after = terms[last + 1].text if last + 1 < len(terms) else "."
    led = before in {"in", "wearing", "wears", "wear", "wore", "all", "any", "anything", "or", "nor", *words.negators}
    return led and (not after.isalpha() or after in words.plain | words.links | words.negators)
