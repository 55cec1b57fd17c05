"""Reads how old the subject is, from a stated age or from the word for them."""

import re
from dataclasses import replace

from dico_edge.scoring.reading.terms import Phrase

CHILD, TEENAGER, ADULT = "child", "teenager", "adult"
YOUNG = (
    "young"  # A boy or girl, with no more said. That is most often a child, but witnesses say it of young adults too.
)
CHILDREN = (CHILD, YOUNG)
_OLDEST_CHILD, _OLDEST_TEENAGER = 12, 19
_NUMBERS = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
eighteen nineteen""".split()  # noqa: SIM905
_NUMBER = rf"\d{{1,2}}|{'|'.join(_NUMBERS)}"
_YEARS = rf"(?:{_NUMBER})(?:\s*(?:-|to|or)\s*(?:{_NUMBER}))?"
_STATED = re.compile(
    rf"\b(?:(?:aged?:?\s+(?:about\s+|around\s+)?{_YEARS}(?![\d'\u2019]))(?:[ -]*(?:years?|yrs?)(?:[ -]old)?)?"
    rf"|(?<!ty[ -]){_YEARS}[ -]*(?:years?[ -]old|years?|yrs?(?:[ -]old)?|yo|y/o|y\.o))\b(?!\s+ago)",
    re.IGNORECASE,
)
_TEENAGERS = {"teen", "teens", "teenage", "teenager", "teenagers", "youth", "juvenile", "lad", "lass"}
_SMALL = {"little", "small", "tiny"}
_ANY_AGE = {"male", "males", "female", "females"}
# The kind of person that each sex is at each age.
_AS_CHILD, _AS_ADULT = {"man": "boy", "woman": "girl"}, {"boy": "man", "girl": "woman"}


def _age_of(stated: str) -> str:
    """Of a range of years, the middle counts."""
    numbers = re.findall(rf"\b(?:{_NUMBER})(?:\b|(?=y))", stated.lower())
    years = sum(int(each) if each.isdigit() else _NUMBERS.index(each) + 1 for each in numbers) / len(numbers)
    return CHILD if years <= _OLDEST_CHILD else TEENAGER if years <= _OLDEST_TEENAGER else ADULT


def _implied(phrase: Phrase) -> str | None:
    words = set(re.findall(r"\w+", phrase.text))
    if words & _TEENAGERS:
        return TEENAGER
    if phrase.kind == "child" or (phrase.kind in _AS_ADULT and words & _SMALL):
        return CHILD
    if phrase.kind in _AS_ADULT:
        return YOUNG
    return None if words & _ANY_AGE and ADULT not in words else ADULT


def with_ages(sentence: str, phrases: list[Phrase]) -> list[Phrase]:
    """Give each phrase about the person an age. A child's stated age is a phrase by itself, if nobody is named."""
    stated = _STATED.search(sentence)
    age = _age_of(stated[0]) if stated else None
    aged = []
    for phrase in phrases:
        if phrase.part == "person" and phrase.wanted and age and phrase.kind:
            kinds = {CHILD: _AS_CHILD, ADULT: _AS_ADULT}.get(age, {})
            aged.append(replace(phrase, kind=kinds.get(phrase.kind, phrase.kind), age=age))
        else:
            aged.append(replace(phrase, age=_implied(phrase)) if phrase.part == "person" else phrase)
    if stated and age == CHILD and not any(each.part == "person" and each.wanted for each in phrases):
        aged.insert(0, Phrase(stated[0].lower(), "person", "child", age=CHILD))
    return aged
