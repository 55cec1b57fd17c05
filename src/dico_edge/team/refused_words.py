"""Finding the words that a site refuses to search for, without taking a colour of clothing for one of them."""

import re
import unicodedata
from collections.abc import Sequence

from dico_edge.base.errors import UsageError
from dico_edge.base.text import folded, tidied
from dico_edge.scoring.reading import read
from dico_edge.scoring.vocabulary import vocabulary

MOST_WORDS, LONGEST_WORD = 1000, 100
# What `setup` starts a site's list with.
RACE = (
    *("black", "white", "brown", "asian", "african", "caucasian", "hispanic", "latino", "latina", "arab", "indian"),
    *("oriental", "roma", "gypsy", "afro-caribbean", "middle eastern", "mixed race", "native american"),
    *("dark skin", "light skin", "fair skin", "olive skin", "ic1", "ic2", "ic3", "ic4", "ic5", "ic6"),
)
RELIGION = ("muslim", "islamic", "jew", "jewish", "christian", "catholic", "hindu", "sikh", "buddhist")

_COLOUR_NAMES = re.compile(
    r"\b(?:indian (?:red|yellow)|(?:chinese|persian|turkish|spanish) red|(?:persian|egyptian|turkish|french) blue|"
    r"african violet)\b"
)
_SKIN = r"(?:skin(?:ned)?|complexion(?:ed)?)"
_AGE = r"(?:(?:young|old|older|elderly|teenage|adult|little|tall|short|slim|fat|middle aged) )*"
_OTHER_PEOPLE = ("person", "people", "individual", "suspect", "adult", "ladies", "gentlemen", "couple", "family")
# A colour after one of these is worn: "in black", "all black" or "wearing red and white".
_WORN = re.compile(r"\b(?:in|all|wearing|wears|wore|dressed)(?: \w+ (?:and|or))?(?: dark| light| bright)? $")
_CODES = {"w": "white", "b": "black", "h": "hispanic", "a": "asian", "i": "indian"}
_SHORT_FOR = {"cauc": "caucasian", "hisp": "hispanic"}


def _plain(text: str) -> str:
    """Lower-case words with no accents, with a comma for each mark that ends a clause."""
    letters = "".join(each for each in unicodedata.normalize("NFD", folded(text)) if not unicodedata.combining(each))
    letters = re.sub(r"\b(ic)[- ](?=\d\b)", r"\1", letters)
    return " ".join(re.findall(r"[^\W_]+|,", re.sub(r"[,;:.!?()|]", ",", re.sub("['\u2019]", "", letters))))


def checked_words(words: Sequence[str]) -> tuple[str, ...]:
    """Each once, however it was typed. A comma or a line break parts two."""
    entries = [tidied(part) for each in words for part in re.split(r"[,;\n]", each)]
    if len(entries) > MOST_WORDS or any(len(entry) > LONGEST_WORD for entry in entries):
        raise UsageError(f"A site can refuse up to {MOST_WORDS:,} words or phrases, of {LONGEST_WORD} characters each.")
    if wordless := [entry for entry in entries if entry and not any(map(str.isalnum, entry))]:
        raise UsageError(f"{wordless[0]!r} cannot be refused, since it has no letter or digit.")
    return tuple({_plain(entry): entry.casefold() for entry in entries if entry}.values())


def is_same_word(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _any_of(*, people: bool) -> str:
    """A pattern for the words for people, or for those for all that they wear and carry."""
    names = [" ".join(name) for name, thing in vocabulary().things.items() if (thing.part == "person") == people]
    return f"(?:{'|'.join([*names, *_OTHER_PEOPLE * people])})"


def _comes_before(colour: str, noun: str, text: str) -> bool:
    """As in "a black man", and not in "all black male", "a black man bag" or "a black men's coat"."""
    whose = rf"\b{colour} {_AGE}{noun}s?\b(?! bag\b| ?tight\b)(?!(?<=s) {_any_of(people=False)}\b)"
    return any(not _WORN.search(text[: match.start()]) for match in re.finditer(whose, text))


def _is_said_of_a_person(colour: str, text: str) -> bool:
    person = _any_of(people=True)
    statements = (
        rf"\b(?:{_SKIN}|race|ethnicity)(?: colou?r)?(?: is| was| ,)? {colour}\b",
        rf"\b(?:he|she|they|who|{person}) (?:is|was|are|were|looks|appears) {colour}(?= ,|$| and| with| wearing)",
    )
    return _comes_before(colour, f"(?:{person}|{_SKIN})", text) or any(re.search(each, text) for each in statements)


def _holds(text: str, entry: str) -> bool:
    """Both are plain. A colour counts only where it is said of the person."""
    first, _, rest = entry.partition(" ")
    if (first,) in vocabulary().colours:
        if not rest:
            return _is_said_of_a_person(first, text)
        if re.fullmatch(f"{_any_of(people=True)}|{_SKIN}", rest):
            return _comes_before(first, _SKIN if re.fullmatch(_SKIN, rest) else rest, text)
    return bool(re.search(rf"\b{entry.replace(' ', ' ?')}(?:e?s)?\b", text))


def refused_in(text: str, refused: Sequence[str]) -> list[str]:
    """Those of a site's words that a description holds: as typed, in the plural, with a typo, or as a radio code."""
    if not refused:
        return []
    typed = _COLOUR_NAMES.sub("coloured", _plain(text))
    # In "jacket black, male" the colour is the jacket's.
    reading = read(re.sub(rf"(?i)\b({_any_of(people=False)}):? (?:black|white)(?=\s*,)", r"\1", tidied(text)))
    changes = vocabulary().short_for | _SHORT_FOR | reading.mended
    forms = {typed, " ".join(changes.get(word, word) for word in typed.split())}
    of_race = " ".join(_plain(each.text) for each in reading.left_out if each.reason == "race").split()
    stated = {_CODES.get(word) or _SHORT_FOR.get(word, word) for word in of_race}
    return [entry for entry in refused if _plain(entry) in stated or any(_holds(form, _plain(entry)) for form in forms)]
