"""Telling a description in another language from an English one with typos."""

from collections.abc import Sequence
from functools import cache

from dico_edge.scoring.vocabulary import packaged, vocabulary


@cache
def _lists() -> tuple[frozenset[str], frozenset[str]]:
    """Load the common words of other languages, and the vocabulary's words that only English has."""
    data = packaged("other_languages.toml")
    return frozenset(" ".join(data["words"].values()).split()), vocabulary().known - set(data["shared"].split())


def is_foreign(words: Sequence[str]) -> bool:
    """Tell whether these lower-case words hold more that are clearly foreign than clearly English."""
    others, english = _lists()
    foreign = sum(word in others or not word.isascii() for word in words if word not in vocabulary().known)
    return foreign > sum(word in english for word in words)
