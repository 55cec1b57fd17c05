"""Replacing and removing parts of a description, so that what is left still reads as a sentence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dico_edge.scoring.vocabulary import vocabulary

ANYBODY = "a person"  # The sentence of a description that has nothing left.
Reason = Literal["companion", "doubt", "race"]
_GAP = "\0"
# The words that led up to something that was removed, as in "and she was wearing a".
_LEAD_IN = re.compile(
    r"(?i)(?<![\w'-])(?:and|but|or|as|while|also|with|in|an?|is|was|be|has|had|s?he(?:'s)?|who|wearing|carrying|walking|"
    r"standing|seen) *$"
)


@dataclass(frozen=True)
class LeftOut:
    """Words of a description that ask for nothing, and why."""

    text: str
    reason: Reason


class Edit(NamedTuple):
    """Characters `start` to `end` become `text`."""

    start: int
    end: int
    text: str = ""


def _without_lead_in(text: str) -> str:
    while word := _LEAD_IN.search(text):
        text = text[: word.start()]
    return text


def edited(text: str, edits: Iterable[Edit], *, with_lead_ins: bool = False) -> str:
    """Apply the edits, and tidy the punctuation round each gap. `with_lead_ins` also removes what led up to a gap."""
    pieces, reached = [], 0
    for edit in sorted(edits):
        before = text[reached : edit.start]
        pieces += [_without_lead_in(before) if with_lead_ins and not edit.text else before, edit.text or _GAP]
        reached = max(reached, edit.end)
    if not pieces:
        return text
    text = "".join([*pieces, text[reached:]])
    text = re.sub(r"\(\s*\0[\s\0]*\)", _GAP, text)
    text = re.sub(r"[\s,;/.!?]*\0[\s,;/.!?\0]*", _closed_gap, text).strip(" ,;").removeprefix(". ")
    return text if any(character.isalnum() for character in text) else ANYBODY


def _closed_gap(gap: re.Match[str]) -> str:
    """Keep the strongest of the punctuation marks round a gap. A colour before it must not join what comes after."""
    word_before = gap.string[: gap.start()].rpartition(" ")[2].lower()
    unmarked = "; " if (word_before,) in vocabulary().colours else ", " if "/" in gap[0] else " "
    return next((f"{mark} " for mark in ".;," if mark in gap[0]), unmarked)
