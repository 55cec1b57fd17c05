"""The words in vocabulary.toml, ready to be looked up."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Words = tuple[str, ...]


@dataclass(frozen=True)
class Thing:
    part: str
    kind: str


@dataclass(frozen=True)
class Vocabulary:
    things: dict[Words, Thing]
    colours: dict[Words, str]
    covers: dict[str, list[str]]
    hair_colours: frozenset[str]
    qualities: frozenset[str]
    details: frozenset[str]
    negators: frozenset[str]
    links: frozenset[str]
    plain: frozenset[str]
    cues: frozenset[str]
    short_for: dict[str, str]
    known: frozenset[str]  # Every single word of the above.


def _words(name: str) -> Words:
    return tuple(re.split("[ -]", name))


def _plural(words: Words) -> Words:
    *first, last = words
    if last.endswith("s") and not last.endswith("ss"):
        return words
    return (*first, last + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s"))


def packaged(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(name).read_text("utf-8"))


@cache
def vocabulary() -> Vocabulary:
    data = packaged("vocabulary.toml")
    things = {
        _words(name): Thing(part, kind)
        for part, kinds in data["things"].items()
        for kind, names in kinds.items()
        for name in (kind, *names)
    }
    things = {_plural(words): thing for words, thing in things.items()} | things
    colours = {_words(name): colour for colour, names in data["colours"].items() for name in (colour, *names)}
    names = ("qualities", "details", "negators", "links", "plain", "cues")
    lists = {name: frozenset(data["words"][name].split()) for name in names}
    known = frozenset(word for words in (*things, *colours, *lists.values(), data["short_for"]) for word in words)
    return Vocabulary(
        things=things,
        colours=colours,
        covers=data["covers"],
        hair_colours=frozenset(data["words"]["hair_colours"]),
        short_for=data["short_for"],
        known=known,
        **lists,
    )
