"""Changes one thing in a description, and leaves the rest of the operator's words as they were typed.

Reading rewrites a text in many steps, so a phrase has no fixed place in it: "male" may come from "W/M", and "red
jacket" from "Jacket: red". Each function here therefore tries the smallest edits first, reads the result, and keeps the
first one whose meaning differs in just the way that was asked for.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from dico_edge.base.errors import UsageError
from dico_edge.scoring.reading.parser import MAX_CHARACTERS, Reading, read
from dico_edge.scoring.reading.terms import plain_word
from dico_edge.scoring.vocabulary import vocabulary

ItemKind = Literal["wanted", "unwanted", "word", "ignored", "period", "camera"]
_WORD = re.compile(r"\w+(?:['\u2019/]\w+)*")
_ARTICLES = ("a", "an", "any", "the", "his", "her", "their")
_NEXT_IN_LIST = re.compile(r"(?i),?\s*(?:(?:and|or|nor)\b|&)\s*|,\s*(?!\s|no\b|not\b)(?=[^,;.\n]*\band\b)")
_FORM_FIELD = re.compile(r"\w+ ?[:=][^,;.|\n:=]*(?![^,;.|\n])")  # "Hat: no", up to the next mark.
_MOST_EXTRA_WORDS = 4  # That may stand among a phrase's own, as in "hair is long and black".
_MOST_TRIES = 300  # Each is one reading, which takes up to 20 ms for the longest description.


class MeaningItem(NamedTuple):
    """One thing that a description asks for, which the page shows as a chip."""

    kind: ItemKind
    text: str


Meaning = frozenset[MeaningItem]
Reader = Callable[[str], Meaning]


def meaning_of(reading: Reading) -> Meaning:
    return frozenset(
        [MeaningItem("wanted" if phrase.wanted else "unwanted", phrase.text) for phrase in reading.phrases]
        + [MeaningItem("word", word) for word in reading.other_words]
        + [MeaningItem("ignored", words) for words in reading.ignored]
    )


@lru_cache(maxsize=1024)
def _stands_for(word: str) -> frozenset[str]:
    """A word, and the words that it is read as: "blk" is "black", and "hatless" is about a "hat"."""
    reading = read(word)
    texts = [word, reading.sentence, *(phrase.text for phrase in reading.phrases)]
    return frozenset(map(plain_word, _WORD.findall(" ".join(texts))))


def _places(text: str, item: MeaningItem) -> list[tuple[int, int]]:
    """The runs of words that may have given an item, the likeliest first."""
    words, own = list(_WORD.finditer(text)), {plain_word(word) for word in _WORD.findall(item.text)}
    says = [own & _stands_for(match[0]) for match in words]
    runs = []
    for first in range(len(words)):
        for last in range(first, min(len(words), first + len(own) + _MOST_EXTRA_WORDS)):
            if said := set().union(*says[first : last + 1]):
                runs.append((-len(said), last - first, words[first].start(), words[last].end()))
    return [(start, end) for *_, start, end in sorted(runs)]


def _before(text: str, start: int, skipped: Iterable[str]) -> int:
    """Move `start` back over any of some words, and over a sign that negates, as in "-backpack"."""
    words = "|".join(map(re.escape, skipped))
    found = re.search(rf"(?i)(?:(?<![\w'\u2019/-])(?:(?:{words})[\s-]+|[-!~](?=\w|$)))+$", text[:start])
    return found.start() if found else start


def _closed(before: str, after: str) -> str:
    """Join what stood on either side of a cut, with the stronger of their punctuation marks."""
    if before.rstrip().endswith("(") and after.lstrip().startswith(")"):
        before, after = before.rstrip()[:-1], after.lstrip()[1:]
    left, right = before.rstrip(" ,;/&|"), after.lstrip(" ,;/&|.")
    if not (_WORD.search(left) and _WORD.search(right)):
        return (left if _WORD.search(left) else right if _WORD.search(right) else "").strip()
    if left[-1] in "\n(" or right[0] in "\n)":
        return left + (right.lstrip("\n") if left[-1] == "\n" else right)
    gap = before[len(left) :] + after[: len(after) - len(right)]
    mark = next((mark for mark in ".;," if mark in gap), "," if gap.strip() else "")
    return f"{left}{'' if left.endswith('.') else mark} {right}"


def _cuts(text: str, start: int, end: int) -> Iterator[str]:
    """The text without a run of words. The tidiest come first: with the words that only led up to it gone too."""
    words = vocabulary()
    after_article = _before(text, start, _ARTICLES)
    after_lead_in = _before(text, start, [*words.links, *words.negators, "non", "and", "or", "but", "is", "was"])
    after_negator = _before(text, start, [*_ARTICLES, *words.negators])
    for field in _FORM_FIELD.finditer(text):
        if field.start() <= start and end <= field.end():
            yield _closed(text[: field.start()], text[field.end() :])
    if following := _NEXT_IN_LIST.match(text, end):  # "in a red jacket and blue jeans" becomes "in blue jeans".
        yield text[:after_article] + text[following.end() :]
        yield text[:after_negator] + text[following.end() :]
    for first in (after_lead_in, after_negator, after_article, start):
        yield _closed(text[:first], text[end:])


def _first_meaning(wanted: Meaning, candidates: Iterable[str], reader: Reader) -> str | None:
    tries = islice(dict.fromkeys(candidates), _MOST_TRIES)
    return next((text for text in tries if len(text) <= MAX_CHARACTERS and reader(text) == wanted), None)


def without_item(text: str, item: MeaningItem, reader: Reader) -> str:
    """Take out the words that gave an item. A text that lacks the item comes back as it is."""
    if item not in (meaning := reader(text)):
        return text
    places = _places(text, item)[:_MOST_TRIES]
    literal = re.compile(rf"(?i)(?<!\w){re.escape(item.text)}(?!\w)")
    everywhere = text  # It may have been said twice.
    while found := literal.search(everywhere):
        everywhere = next(_cuts(everywhere, *found.span()))
    once = [cut for place in places for cut in _cuts(text, *place)]
    candidates = [everywhere, *once] if len(literal.findall(text)) > 1 else once
    if (edited := _first_meaning(meaning - {item}, candidates, reader)) is None:
        raise UsageError(f'"{item.text}" cannot be taken out without changing the rest. Edit the description itself.')
    return edited


def with_words(text: str, words: str, reader: Reader) -> str:
    """Add words so that they describe the subject, and not a companion, and fall under no earlier "no" or "maybe"."""
    if not _WORD.search(text):
        return words
    meaning, stem = reader(text), text.rstrip(" ,;.")
    if (added := reader(words)) <= meaning:
        return text
    candidates = [f"{stem}, {words}", f"{stem}; {words}", f"{stem}. {words}", f"{words}, {text}", f"{words}. {text}"]
    return _first_meaning(meaning | added, candidates, reader) or candidates[0]


def _negated(text: str, start: int) -> str:
    """The text with the word at `start` denied: "with a hat" becomes "with no hat", and "in red" "not in red"."""
    before = text[: _before(text, start, _ARTICLES)]
    if found := re.search(r"(?i)\bin\s+$", before):
        return f"{before[: found.start()]}not {text[found.start() :]}"
    return f"{before}no {text[start:]}"


def _affirmed(text: str, start: int) -> str:
    """The text without the "no" that stands before the word at `start`."""
    words = vocabulary()
    first = _before(text, start, [*words.links, *words.negators, "non"])
    lead_in = re.sub(r"(?i)\b(with)out\b", r"\1", text[first:start])
    lead_in = re.sub(r"(?i)\b(?:no|not|non|never)[\s-]+|n['\u2019]t\b|[-!~]$", "", lead_in)
    return text[:first] + lead_in + text[start:]


def with_item_reversed(text: str, item: MeaningItem, reader: Reader) -> str:
    """Turn a phrase into its exclusion, or back. Where that cannot be done in place, the phrase moves to the end."""
    if item not in (meaning := reader(text)):
        return text
    was_wanted = item.kind == "wanted"
    reversal = MeaningItem("unwanted" if was_wanted else "wanted", item.text)
    in_place = _negated if was_wanted else _affirmed
    candidates = (in_place(text, start) for start, _ in _places(text, item)[:_MOST_TRIES])
    if edited := _first_meaning(meaning - {item} | {reversal}, candidates, reader):
        return edited
    is_colour = all(each.kind == "word" for each in reader(item.text))  # "dark" is a phrase only after "in".
    lead_in = ("not wearing " if was_wanted else "in ") if is_colour else "no " * was_wanted
    return with_words(without_item(text, item, reader), lead_in + item.text, reader)
