"""Parses a description into phrases, exclusions, and the sentence that is left for the text encoder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from dico_edge.base.errors import UsageError
from dico_edge.scoring.languages import is_foreign
from dico_edge.scoring.typos import mended
from dico_edge.scoring.vocabulary import Thing, Words, vocabulary

MAX_CHARACTERS = 2000
# Typos are corrected only if this share of a description's words are in the vocabulary, or one typo from it.
MIN_KNOWN_WORD_SHARE = 0.6
CLOTHES = "clothes"  # The part of a colour with no garment, as in "a man in red".
_TOKEN = re.compile(r"(?i)\bw/o?(?!\w)|\w+(?:['\u2019]\w+)?|[,.;:!?&/()]")
_MAX_NAME_WORDS = 3  # The longest name of a thing or a colour in the vocabulary.
_JOINERS = ("and", "or", ",", "&", "/")
_ANY_GARMENT = ("clothes", "clothing", "outfit", "attire")
_ANYBODY = "a person"
T = TypeVar("T")


@dataclass(frozen=True)
class Phrase:
    """One thing that a description mentions, such as "red jacket". `wanted` is False for an exclusion."""

    text: str
    part: str
    kind: str | None  # None for a colour by itself.
    colours: tuple[str, ...] = ()
    wanted: bool = True


@dataclass(frozen=True)
class Reading:
    """A parsed description."""

    sentence: str  # With typos mended and exclusions taken out.
    phrases: list[Phrase] = field(default_factory=list)
    mended: dict[str, str] = field(default_factory=dict)  # From what was typed to what was read.
    other_words: list[str] = field(default_factory=list)  # In no phrase: they count through the sentence alone.
    ignored: list[str] = field(default_factory=list)  # Excluded but not known, so they do not count at all.
    foreign: bool = False  # In another language, so only its sentence counts, exactly as it was typed.

    @property
    def is_bare(self) -> bool:
        """Whether it asks for nothing but a person, beside its exclusions."""
        return not self.other_words and all(each.part == "person" or not each.wanted for each in self.phrases)


@dataclass(frozen=True)
class _Term:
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
class _Span:
    """A phrase, and its first and last terms."""

    phrase: Phrase
    first: int
    last: int


def check_query(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"The description has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if not any(character.isalnum() for character in text):
        raise UsageError('The description is empty. Say what the person wears: "a woman in a red jacket".')


def _plain(token: str) -> str:
    return token.lower().replace("\u2019", "'").removesuffix("'s")


def _mends(words: list[str]) -> dict[str, str]:
    """Map each misspelt word to its correction."""
    unknown = {word for word in words if word not in vocabulary().known}
    return {word: meant for word in sorted(unknown) if (meant := mended(word))}


def _name_at(words: list[str], place: int, names: Mapping[Words, T]) -> tuple[T | None, int]:
    """Find the longest of `names` that begins at word number `place`. Return its value and its length in words."""
    for length in range(min(_MAX_NAME_WORDS, len(words) - place), 0, -1):
        if found := names.get(tuple(words[place : place + length])):
            return found, length
    return None, 1


def _terms(text: str) -> list[_Term]:
    """Split a text into terms, and tag each thing, colour and negated quality."""
    tokens = list(_TOKEN.finditer(text))
    words = [_plain(token[0]) for token in tokens]
    terms, place = [], 0
    while place < len(words):
        thing, length = _name_at(words, place, vocabulary().things)
        colour, length = (None, length) if thing else _name_at(words, place, vocabulary().colours)
        start, end = tokens[place].start(), tokens[place + length - 1].end()
        terms.append(_Term(" ".join(words[place : place + length]), start, end, thing, colour))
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


def _joins_qualities(terms: list[_Term], place: int) -> bool:
    """Tell whether the "and" or comma at `place` joins two qualities of one thing.

    It does in "a red and white shirt", but not in "white stripes and blue jeans" or "in red, black jeans".
    """
    before = [term.text for term in terms[max(place - 2, 0) : place]]
    ends_a_phrase = bool(before) and before[-1] in vocabulary().details
    if terms[place].text == "," and before[:1] == ["in"] and terms[place - 1].colour:
        ends_a_phrase = place + 2 < len(terms) and bool(terms[place + 1].colour and terms[place + 2].thing)
    return terms[place].text in _JOINERS and not ends_a_phrase


def _run_of_qualities(terms: list[_Term], start: int, step: int) -> int:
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


def _spans(text: str, terms: list[_Term]) -> list[_Span]:
    """Group the terms into phrases: each thing with its colours and qualities, and then colours that stand alone."""

    def words(first: int, last: int) -> str:
        return " ".join(text[terms[first].start : terms[last].end].lower().split())

    def colours(first: int, last: int) -> tuple[str, ...]:
        named = [term.colour for term in terms[first : last + 1] if term.colour]
        shades = [colour for colour in named if colour in ("dark", "light")]
        return tuple(dict.fromkeys([colour for colour in named if colour not in shades] or shades))

    spans: list[_Span] = []
    for place, term in enumerate(terms):
        if not term.thing:
            continue
        first = max(_run_of_qualities(terms, place - 1, -1), spans[-1].last + 1 if spans else 0)
        while first < place and terms[first].text in _JOINERS:
            first += 1
        if term.thing.part == "person":  # "A blonde woman" is of hair, and "a white man" is of nothing that is worn.
            first = max((each + 1 for each in range(first, place) if terms[each].colour), default=first)
        last, name = place, words(first, place)
        named = colours(first, place)
        if place + 1 < len(terms) and terms[place + 1].text in ("is", "are", "was", "were") and not named:
            end = _run_of_qualities(terms, place + 2, 1)  # "Her hair is long and black."
            if end > place + 1 and not (end + 1 < len(terms) and terms[end + 1].thing):
                last, name, named = end, f"{words(place + 2, end)} {name}", colours(place + 2, end)
        name = re.sub(r"[ -]haired$", " hair", name)
        if term.text in _ANY_GARMENT and named:  # "Red clothing" is "in red".
            name = " ".join(word for word in name.split() if word != term.text)
            spans.append(_Span(Phrase(name, CLOTHES, None, named), first, last))
        else:
            spans.append(_Span(Phrase(name, term.thing.part, term.thing.kind, named), first, last))
    taken = {place for span in spans for place in range(span.first, span.last + 1)}
    for place, term in enumerate(terms):
        if not term.colour or place in taken:
            continue
        last = place
        while last + 1 not in taken and last + 1 <= _run_of_qualities(terms, place, 1):
            last += 1
        last = max(each for each in range(place, last + 1) if terms[each].colour)
        taken.update(range(place, last + 1))
        if term.text in vocabulary().hair_colours:
            spans.append(_Span(Phrase(f"{term.text} hair", "head", "hair", (term.colour,)), place, last))
        elif _is_worn(terms, place, last):
            spans.append(_Span(Phrase(words(place, last), CLOTHES, None, colours(place, last)), place, last))
    return sorted(spans, key=lambda span: span.first)


def _is_worn(terms: list[_Term], first: int, last: int) -> bool:
    """Tell whether a colour that stands alone is that of clothes.

    It is in "in red" and "not wearing red", but not in "a red door" or "with red stripes".
    """
    words = vocabulary()
    before = terms[first - 1].text if first else "in"
    after = terms[last + 1].text if last + 1 < len(terms) else "."
    led = before in {"in", "wearing", "wears", "wear", "wore", "all", "any", "anything", "or", "nor", *words.negators}
    return led and (not after.isalpha() or after in words.plain | words.links | words.negators)


def _excluded_by(terms: list[_Term], spans: list[_Span], negator: int) -> list[_Span]:
    """Find the phrases that a negator excludes: "no hat", "not wearing a hat, scarf or bag", "without hat and bag"."""
    reached: list[_Span] = []
    listed: list[_Span] = []  # After commas. They are excluded only if the list ends with "or".
    last = negator
    for span in spans:
        if span.first <= negator:
            continue
        between = [term.text for term in terms[last + 1 : span.first]]
        joiners = [word for word in between if word not in vocabulary().links]
        if not reached:
            if joiners:
                break
            reached.append(span)
        elif joiners and set(joiners) <= {"or", "nor", "/", ","} and joiners != [","]:
            reached, listed = [*reached, *listed, span], []
        elif between == ["and"] and terms[negator].text == "without" and span.first == span.last and not listed:
            reached.append(span)
        elif joiners == [","]:
            listed.append(span)
        else:
            break
        last = span.last
    return reached


def _unknown_exclusion(terms: list[_Term], negator: int) -> int:
    """Find the last term that a negator denies when it denies no known phrase: "no collar", "not very tall"."""
    words, place = vocabulary(), negator + 1
    while place < len(terms) and terms[place].text in words.links:
        place += 1
    if place < len(terms) and terms[place].denied:
        while place + 1 < len(terms) and terms[place + 1].denied:
            place += 1
        return place
    while place < len(terms) and terms[place].describes:
        place += 1
    noun = terms[place].text if place < len(terms) else ""
    follows_an_article = terms[place - 1].text in ("a", "the", "his", "her", "their")  # "nothing on his head"
    is_unknown = noun.isalpha() and (noun not in words.known or (follows_an_article and noun in words.plain))
    return place if is_unknown else place - 1


def _without(text: str, terms: list[_Term], removed: list[range]) -> str:
    """Remove runs of terms from the text, each with the linking words before it, such as "and is wearing"."""
    leads = {
        "with",
        "and",
        "but",
        "is",
        "was",
        "does",
        "did",
        "has",
        "wearing",
        "carrying",
        "who",
        "he",
        "she",
        ",",
        "(",
    }
    for run in reversed(removed):
        first = run.start
        while first and terms[first - 1].text in leads and not any(first - 1 in other for other in removed):
            first -= 1
        text = text[: terms[first].start].rstrip() + text[terms[run[-1]].end :]
    text = re.sub(r"^[\s,;]*(?:(?:and|but)\s+)?", "", text).rstrip(" ,;")
    return text if any(character.isalnum() for character in text) else _ANYBODY


def read(text: str) -> Reading:
    """Parse a description, correcting its typos and taking its exclusions out of the sentence."""
    words = vocabulary()
    typed = [token.lower() for token in _TOKEN.findall(text) if token[0].isalpha()]
    if is_foreign([_plain(word) for word in typed]):  # German's "Jacke" is no typo, and its "hat" is not worn.
        return Reading(text, other_words=list(dict.fromkeys(typed)), foreign=True)
    mends = _mends(typed)
    is_english = sum(_plain(word) in words.known or word in mends for word in typed) >= MIN_KNOWN_WORD_SHARE * len(
        typed
    )
    if not is_english:
        mends = {}
    changes = words.short_for | mends
    text = _TOKEN.sub(lambda token: changes.get(token[0].lower(), token[0]), text)
    terms = _terms(text)
    spans = _spans(text, terms)
    unwanted: list[_Span] = []
    removed: list[range] = []
    ignored = []
    for place, term in enumerate(terms):
        if term.text not in words.negators or (removed and place in removed[-1]):
            continue
        if reached := _excluded_by(terms, spans, place):
            unwanted += reached
            removed.append(range(place, reached[-1].last + 1))
        elif is_english and (last := _unknown_exclusion(terms, place)) > place:
            removed.append(range(place, last + 1))
            ignored.append(text[term.start : terms[last].end])
    used = {place for span in spans for place in range(span.first, span.last + 1)}.union(*removed)
    idle = words.links | words.plain | words.negators
    others = [term.text for place, term in enumerate(terms) if place not in used and term.text[0].isalnum()]
    phrases = [replace(span.phrase, wanted=span not in unwanted) for span in spans]
    return Reading(
        sentence=_without(text, terms, removed) if removed else text,
        phrases=list(dict.fromkeys(phrases)),
        mended=mends,
        other_words=list(dict.fromkeys(word for word in others if word not in idle)),
        ignored=ignored,
    )
