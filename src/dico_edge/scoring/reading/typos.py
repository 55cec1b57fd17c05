"""Spelling correction for the words of the vocabulary."""

from collections.abc import Iterator
from functools import cache, lru_cache
from string import ascii_lowercase

from spellchecker import SpellChecker

from dico_edge.scoring.vocabulary import vocabulary

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_VOWELS = "aeiou"
MIN_LETTERS = 3  # Almost any shorter word is one typo away from another.
MAX_LETTERS = 20


def _neighbouring_keys(letter: str) -> str:
    """Return a letter with the keys on either side of it, and for a vowel all the vowels."""
    row = next((row for row in _KEYBOARD if letter in row), "")
    place = row.find(letter)
    return row[max(place - 1, 0) : place + 2] + (_VOWELS if letter in _VOWELS else "")


def _corrections(word: str) -> Iterator[set[str]]:
    """Yield the words one edit away, likeliest first: swapped, missing, extra and then wrong letters."""
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    yield {head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1}
    yield {head + letter + tail for head, tail in cuts if head for letter in ascii_lowercase}
    yield {head + tail[1:] for head, tail in cuts if head and tail}
    if len(word) > MIN_LETTERS:
        yield {head + letter + tail[1:] for head, tail in cuts if tail for letter in _neighbouring_keys(tail[0])}


@cache
def _english() -> SpellChecker:
    return SpellChecker("en")


@lru_cache(maxsize=4096)
def mended(word: str) -> str | None:
    """Correct a typo, or return None.

    A word is corrected only if it is not English, and the likeliest kind of edit that leads to the vocabulary leads to
    exactly one word.
    """
    if not MIN_LETTERS <= len(word) <= MAX_LETTERS or not (word.isascii() and word.isalpha()):
        return None
    words = vocabulary()
    for meant in _corrections(word):
        # A guess must never turn a search into its opposite.
        found = {each for each in meant & words.known if len(each) >= MIN_LETTERS} - (words.negators - {"without"})
        found -= words.short_for.keys() | words.cues  # Neither is ever a phrase, and shorthand is near many words.
        found -= {each + "s" for each in found}
        if found:
            return found.pop() if len(found) == 1 and word not in _english() else None
    return None
